"""The configs of LLaMA-Factory's `v1` trainer, whose rate is constant unless a plug-in sets it."""

from lrplan.libraries import kit

TRAINER = kit.Trainer(
    "llama-factory-v1",
    checked_against="LLaMA-Factory 0.9.5",
    like="transformers",
    defaults={"learning_rate": 1e-4, "lr_scheduler_type": "constant"},
    ignores="lr_scheduler_config",
    refuses={"lr_scheduler_config": "names a plug-in as the scheduler"},
    matches=lambda tree: (
        {"model", "train_dataset", "micro_batch_size", "cutoff_len"} <= tree.keys()
    ),
)
