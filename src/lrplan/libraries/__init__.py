"""One module or folder per library: its schedulers, how its configs are read, how to write for it.

Importing a library registers its schedulers. It may also have a `TRAINER`, which reads its configs
and commands, and a `TARGET` for `convert`. Libraries import only `kit` and `lrplan.configs`.
"""
