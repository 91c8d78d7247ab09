# The config of examples/finetune/sft.py, small enough for a CPU.
model_name_or_path: distilbert/distilgpt2
output_dir: runs/sft/lr-2e-4

learning_rate: 2.0e-4
lr_scheduler_type: cosine
warmup_steps: 0.1
max_steps: 40

use_peft: true
lora_r: 8
lora_alpha: 16

per_device_train_batch_size: 4
max_length: 24
use_cpu: true
bf16: false
gradient_checkpointing: false

logging_steps: 2
eval_strategy: steps
eval_steps: 20
