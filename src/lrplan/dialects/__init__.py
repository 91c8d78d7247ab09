"""Other libraries' schedulers, as curves. Reach them through `lrplan.dialect`."""
