# The schedule's part of a fairseq config, for fine-tuning a speech model.
optimization:
  lr: [5e-5]
  max_update: 40000

lr_scheduler:
  _name: tri_stage
  warmup_steps: 4000
  hold_steps: 12000
  decay_steps: 40000
  final_lr_scale: 0.05
