"""The flags of Diffusers' example scripts. Where scripts differ, the command's own is followed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import REQUIRED, Config, Flags
from lrplan.libraries import kit

# Accelerate steps a scheduler once for each process in each update. Before that, a script has
# multiplied the warm-up and the total by the processes, by the accumulation, or by nothing.
_TIMES_PROCESSES = re.compile(
    r"\b(train_(dreambooth|control|cogvideox)\w*|textual_inversion\w*|train_(text_to_image(_lora)?"
    r"|instruct_pix2pix(_lora)?|custom_diffusion|lcm_distill_lora_sdxl|amused))\.py"
)
_TIMES_ACCUMULATION = re.compile(
    r"\btrain_((text_to_image(_lora)?|instruct_pix2pix)_sdxl|sdxl_lpl|realfill|unconditional)\.py"
)
_TIMES_NOTHING = re.compile(r"\btrain_(lcm_distill_\w+_wds|vqgan|t2i_adapter_sdxl)\.py")


def _matches(keys: Mapping[str, Any]) -> bool:
    trains = not keys.keys().isdisjoint(("learning_rate", "lr_scheduler", "max_train_steps"))
    return trains and "pretrained_model_name_or_path" in keys and not keys.get("lr_scheduler_type")


def _is_command(flags: Flags) -> bool:
    return _matches(flags) or "train_unconditional.py" in flags.launch


def _defaults(config: Config) -> dict[str, Any]:
    """Return the defaults that the scripts share. An option whose default varies is required."""
    has_cosine = re.search(r"unconditional\.py|autoencoder_rae\.py", config.launch)
    name = "cosine" if has_cosine else "constant"
    required = ["learning_rate", "num_train_epochs"]
    required += ["warmup_steps"] if (config.peek("lr_scheduler") or name) != "constant" else []
    return {
        "lr_scheduler_type": name,
        "scale_lr": "textual_inversion_bf16.py" in config.launch,
        **dict.fromkeys(required, REQUIRED),
    }


def _adjust(config: Config, call: kit.SchedulerCall) -> kit.SchedulerCall:
    if kit.boolean("scale_lr", config.get("scale_lr", False)):
        if re.search(r"lcm_distill_(lora_)?sd_wds|cm_ct_unconditional", config.launch):
            config.report("no-effect", "scale_lr", "This script never uses scale_lr. Remove it.")
            call.options["lr"] = config.get("learning_rate")
        elif "custom_diffusion" in config.launch and config.get("with_prior_preservation", False):
            call.options["lr"] *= 2
    if "_flax.py" in config.launch and call.name != "constant":
        config.report("no-effect", "lr_scheduler", "The Flax scripts keep the rate constant.")
        return kit.SchedulerCall(
            call.dialect, "constant", {"lr": call.options["lr"]}, call.length, call.key
        )
    if call.name == "polynomial" and (power := config.get("lr_power", None)) is not None:
        call.options["power"] = power
    if call.name != "constant" and (factor := _stretch(config, call)) > 1:
        config.notes.append(f"This script multiplies the warm-up and the decay by {factor}.")
        call.options["num_warmup_steps"] = factor * call.options.get("num_warmup_steps", 0)
        if call.name != "constant_with_warmup":
            steps = kit.required_steps(config, call.length, "The decay outlasts the run.")
            call.options["num_training_steps"] = factor * steps
    return call


def _stretch(config: Config, call: kit.SchedulerCall) -> int:
    """Return how many times longer the schedule is than its flags say."""
    is_exact = _TIMES_PROCESSES.search(config.launch)
    # In some scripts, a length in epochs is counted before the data is split among the processes.
    if is_exact and (config.peek("max_steps") or call.name == "constant_with_warmup"):
        return 1
    processes = config.get("num_processes", 2 if config.peek("multi_gpu") else 1)
    if kit.count("num_processes", processes) > 1:
        raise _scripts_differ("num_processes")
    if is_exact or _TIMES_NOTHING.search(config.launch):
        return 1
    key = "gradient_accumulation_steps"
    accumulation = kit.count(key, config.get(key, 1))
    if accumulation > 1 and not _TIMES_ACCUMULATION.search(config.launch):
        raise _scripts_differ(key)
    return accumulation


def _scripts_differ(key: str) -> kit.UnreadableError:
    lead = (
        f"Some of Diffusers' scripts change the schedule's lengths with {key}, and it is not known "
        "how this one does. For the curve as the flags state it, pass"
    )
    return kit.ask_to_set(lead, key, "1", key=key)


TRAINER = kit.Trainer(
    "diffusers",
    checked_against="Diffusers at 58eb52c",
    like="transformers",
    keys={
        "lr_scheduler_type": "lr_scheduler",
        "warmup_steps": "lr_warmup_steps",
        "num_cycles": "lr_num_cycles",
        "num_train_epochs": ("num_train_epochs", "num_epochs"),
    },
    defaults=_defaults,
    ignores="lr_num_cycles|lr_power|lr_warmup_steps|safeguard_warmup|^discr?_|^(ddpm|validation)_",
    adjust=_adjust,
    matches=_matches,
    command=kit.CommandLine(_is_command, switches=("scale_lr",)),
)
