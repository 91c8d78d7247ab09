# The schedule of train_tiny_lm.py. See it with: lrplan show examples/tiny_lm.yaml
schedule: wsd(1e-2, warmup=5%, decay=30%, floor=2%)
run:
  length: 600k tokens
  batch_size: 16
  seq_len: 64
