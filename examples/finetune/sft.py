"""Fine-tune distilgpt2 on Python's manual, with TRL and LoRA. The script does not import lrplan.

    python examples/finetune/sft.py --config examples/finetune/sft.yaml [--learning_rate 1e-3]

docs/finetuning.md checks, previews and sweeps it.
"""

from pathlib import Path
from pydoc_data.topics import topics

from datasets import Dataset
from trl import ModelConfig, SFTConfig, SFTTrainer, TrlParser, get_peft_config

args, model_args = TrlParser((SFTConfig, ModelConfig)).parse_args_and_config()

paragraphs = {" ".join(text.split()) for topic in topics.values() for text in topic.split("\n\n")}
prose = sorted(text for text in paragraphs if len(text) > 200 and text[0].isalpha())
data = Dataset.from_dict({"text": prose}).train_test_split(train_size=160, test_size=32, seed=0)

trainer = SFTTrainer(
    model_args.model_name_or_path,
    args,
    train_dataset=data["train"],
    eval_dataset=data["test"],
    peft_config=get_peft_config(model_args),
)
if args.should_save:  # The Trainer itself keeps its arguments only in a pickle.
    Path(args.output_dir, "args.json").write_text(args.to_json_string())
trainer.train()
trainer.save_model()
trainer.save_state()
