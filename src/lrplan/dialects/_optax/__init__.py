"""optax 0.2.9. Names are the functions of `optax.schedules`."""
