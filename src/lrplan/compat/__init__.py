"""Drop-ins under other libraries' names, one module per library. They hold no formulas."""
