"""Launch commands and shell scripts, which are read and never run."""

import re

import pytest

import lrplan as lp
from lrplan.sources import SourceOptions, UnrecognisedError, read_source

FLAGS = "--learning_rate 2e-5 --lr_scheduler_type cosine --warmup_steps 10 --max_steps 100"
REST = FLAGS.split(" ", 2)[2]
RUN = "python train.py"


@pytest.fixture
def script(tmp_path):
    def write(text, name="train.sh"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def read(source, **overrides):
    return read_source(source, SourceOptions(overrides=overrides))


@pytest.mark.parametrize(
    "text",
    [
        f"{RUN} {FLAGS}",
        f"$ {RUN} {FLAGS}",
        f"!{RUN} {FLAGS} > log 2>&1 &",
        FLAGS,
        f"{RUN} " + FLAGS.replace("_", "-"),
        f"{RUN} --learning_rate='2e-5' " + REST.replace("cosine", '"cosine"'),
        f"{RUN} " + FLAGS.replace(" --", " \\\n  --"),
        f"{RUN} " + FLAGS.replace(" --", " \\ \r\n  --"),
        f"{RUN} " + FLAGS.replace(" --", " \\ --"),
        f"{RUN} " + FLAGS.replace(" --", "\n  --"),
        f"{RUN} --learning_rate 1 `# it's old` \\\n {FLAGS}  # --max_steps 5",
        f"# {RUN} --learning_rate 1 --do_train\necho --learning_rate 1 --do_train\n{RUN} {FLAGS}",
        f"LR=2e-5\n{RUN} --learning_rate $LR {REST} $@",
        f'export LR="2e-5"; A=${{LR}}; LR=1; {RUN} --learning_rate "${{A}}" {REST}',
        f'LR=${{1:-${{RATE:-"2e-5"}}}}\n{RUN} --learning_rate=$LR {REST}',
        f': "${{LR:=2e-5}}"\n{RUN} --learning_rate=$LR {REST}',
        f'ARGS=(\n --learning_rate 2e-5 # (best)\n)\nARGS+=({REST})\n{RUN} "${{ARGS[@]}}"',
        f'ARGS="\n {FLAGS}\n"\nif [ -n "$X" ]; then\n ARGS="$ARGS --bf16"\nfi\n{RUN} $ARGS | tee a',
        f'CMD="{RUN} {FLAGS}"\necho $CMD\neval "$CMD"',
        f"export CMD=\"{RUN} {FLAGS}\"\nsrun bash -c '$CMD --rank $SLURM_PROCID'",
        f'N=$(nproc | tr -d "()")\ntorchrun --nproc_per_node $((N / 2)) train.py {FLAGS}',
        f'cat <<EOT > ds.json\n{{"it\'s": 1}}\nEOT\n{RUN} {FLAGS}',
        f"main() {{\n  local lr=2e-5\n  {RUN} --learning_rate $lr {REST}\n}}\nmain",
        f"for seed in 1 2; do\n  {RUN} {FLAGS} --seed $seed\ndone\n{RUN} {FLAGS} --seed 3",
        f"DATA=<Specify path>\nLR=2e-5\n{RUN} --data <path> \\\n --learning_rate $LR {REST}",
        f"case $1 in\n--learning_rate) A=1;;\n--do_train|-t) B=1;;\nesac\n{RUN} {FLAGS}",
    ],
    ids=range(26),
)
def test_a_command_reads_the_same_however_it_is_written(script, text):
    expected = lp.dialect("transformers.cosine", lr=2e-5, num_warmup_steps=10).over(100)
    for source in (text, script(text), script(text, "command.txt")):
        assert read(source).schedule == expected


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("", "$LR is not set"),
        ("LR=$(touch ran)", "needs evaluating"),
        ("LR=`touch ran`", "needs evaluating"),
        ("LR=$((2 ** 1))e-5", "needs evaluating"),
        ("A=(1 2); LR=${A[0]}", "needs evaluating"),
        ("LR=1\nif true; then LR=2; fi", "depends on a condition"),
        ("LR=1\n[ -n $A ] && LR=2", "depends on a condition"),
        ("case $1 in\n a) LR=1;;\n b) LR=2;;\nesac", "depends on a condition"),
        ("LR=1\nfunction big {\n LR=2\n}", "depends on a condition"),
        ("for LR in 1 2; do", "changes as the script runs"),
        ("LR=1\n((LR = LR * (1 + 1)))", "changes as the script runs"),
        ("LR=1\n(( A = 1, ++LR ))", "changes as the script runs"),
        ("LR=1\nfor ((LR = 1; LR < 3; LR++)); do", "changes as the script runs"),
        ("LR=1\nA=$((LR <<= 1))", "changes as the script runs"),
        ("LR=1\nlet LR*=2", "changes as the script runs"),
        ('LR=1\nlet "LR = LR * 2"', "changes as the script runs"),
        ("LR=1\nIFS=, read -r A LR < rates", "changes as the script runs"),
        ("LR=1\nwhile read LR; do", "changes as the script runs"),
        ("LR=1\nmapfile -t LR < rates", "changes as the script runs"),
        ("LR=1\nprintf -v LR %s 2", "changes as the script runs"),
        ("LR=(1)\nLR[0]=2", "changes as the script runs"),
        ("declare -i LR=1\nLR+=2", "changes as the script runs"),
        ("declare -i LR\nLR=1\nLR+=2", "changes as the script runs"),
        ("LR=1\ndeclare -n RATE=LR\nRATE=2", "changes as the script runs"),
        ("LR=1\nprintf -vLR %s 2", "changes as the script runs"),
        ("LR=1\ngrep -q a b && LR=2", "depends on a condition"),
        ("LR=1\n[[ -n $A && -n $B ]] &&\n  LR=2", "depends on a condition"),
        ("LR=1\n[ -n $A ] && cd data && LR=2", "depends on a condition"),
        ("big() { LR=2; }\nLR=1\nbig", "depends on a condition"),
        ("LR=1\nunset -v A LR", "$LR is not set"),
        ("LR=1 true", "$LR is not set"),
        ("LR=1\nif true; then unset LR; fi", "depends on a condition"),
        ("LR=1\n((A > 1)) && LR=2", "depends on a condition"),
        ("LR=1\ngrep a b || LR=2", "depends on a condition"),
    ],
)
def test_what_needs_evaluating_names_its_override(
    script, refused, monkeypatch, tmp_path, setup, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LR", "1")
    path = script(f"{setup}\n{RUN} --learning_rate $LR {REST}")
    message = refused(path)
    assert cause in message
    assert f"train.sh:{setup.count(chr(10)) + 2}: " in message
    assert "--set learning_rate=VALUE" in message
    assert read(path, **{"learning-rate": 0.5}).schedule.peak == 0.5
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "LR=2e-5\nLR=1 {run}",
        "LR=2e-5\nenv LR=1 {run}",
        "LR=2e-5\nLR=1 python prepare.py\n{run}",
        "LR=2e-5\n(LR=1; cd data)\n{run}",
        "LR=2e-5\nbash -c 'LR=1; ls --all'\n{run}",
        "LR=2e-5\n((LR == 1 || LR <= 2 || LR != 3))\nunset -f LR\n{run}",
        "LR=1\nLR=2e-5 bash -c '{run}'",
        "LR=1\nLR=2e-5 eval '{run}'",
        "LR=1\nunset LR\nLR=${{LR:-2e-5}}\n{run}",
        "A=2e-5 LR=$A\n{run}",
        "LR=1\ncd data && LR=2e-5\n{run}",
        "LR=1\n[ -n $A ] && LR=2e-5 && {run}",
        "LR=1\ntrain() {{\n  {run}\n}}\nLR=2e-5\ntrain",
        "LR=1\nA=$(cut -d')' -f1 names)\nLR=2e-5\n{run}",
        "declare -rx LR=2e-5\n{run}",
        "LR=2e-5\ncat <<EOT | sbatch\n{run}\nEOT",
        "A=2e-5\nexport A=1 LR=$A\n{run}",
        "LR=2e-5\n((cd data; {run}) | tee log)",
    ],
)
def test_a_variable_has_the_value_that_the_shell_passes(script, text):
    path = script(text.format(run=f"{RUN} --learning_rate $LR {REST}"))
    assert read(path).schedule.peak == 2e-5


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} $MORE {FLAGS}",
        f"{RUN} --bf16 $MORE {FLAGS}",
        f"{RUN} --overwrite_output_dir $MORE {FLAGS}",
        f'{RUN} {FLAGS} --use-flash-attn "${{MORE[@]}}"',
        f"{RUN} {FLAGS} $OTHER$MORE",
        f"torchrun --nnodes 1 train.py $MORE {FLAGS}",
        f"{RUN} {FLAGS}\n{RUN} $MORE {FLAGS}",
    ],
)
def test_an_unset_variable_that_may_hold_flags_is_noted(script, command):
    notes = read(script(f"source common.sh\n{command}")).notes
    assert any(note.startswith("$MORE is not set") for note in notes)


def test_a_functions_argument_is_not_taken_for_its_default(script, refused):
    path = script(f"train() {{\n  {RUN} --learning_rate ${{1:-1}} {REST}\n}}\ntrain 2e-5")
    assert "$1 is a function's argument" in refused(path)


def test_an_unset_variable_that_holds_a_value_is_not_noted():
    assert not read(f"python $DIR/train.py --output_dir $OUT --tag=$TAG {FLAGS}").notes


@pytest.mark.parametrize("flags", ["", "--lr 1 --lr-decay-style cosine"])
def test_an_unset_variable_is_named_when_too_little_is_left(script, refused, flags):
    assert "$MORE is not set" in refused(script(f"{RUN} $MORE {flags}"))


@pytest.mark.parametrize(
    "command",
    [
        "llamafactory-cli train lf.yaml learning_rate=1e-5",
        "FORCE_TORCHRUN=1 llamafactory-cli train lf.yaml",
        "./launch lf.yaml learning_rate=1e-5",
        f"{RUN} --config lf.yaml --learning_rate 1e-5",
    ],
)
def test_a_command_that_leaves_its_schedule_to_a_file_says_so(script, refused, command):
    for source in (command, script(command)):
        assert re.search(r"lf\.yaml.*config file itself.*--set", refused(source))


def test_a_missing_path_with_spaces_is_no_command(refused):
    assert "No such file" in refused("my own configs/lf.yaml")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("--config lf.yaml", "lf.yaml"),
        ("--config=$DIR/lf.yaml", "$DIR/lf.yaml"),
        ("--config $FILE", "$FILE"),
        ("--training-args args.json", "args.json"),
        ("--bf16 lf.toml", "lf.toml"),
        ("lf.yaml", "lf.yaml"),
    ],
)
def test_a_config_beside_the_flags_is_noted(show, words, name):
    (note,) = show(f"{RUN} {words} {FLAGS} --train_file data.json")["notes"]
    assert name in note
    assert "is not read" in note


def test_keys_keep_the_line_of_their_flag(script):
    path = script(
        f"A=(\n--learning_rate 1\n\n--max_steps 9)\n{RUN} ${{A[@]}} \\\n --warmup_ratio .1"
    )
    lines = {key.key: key.line for key in read(path).keys}
    assert lines == {"learning_rate": 2, "max_steps": 4, "warmup_ratio": 6}


def test_flags_after_a_broken_continuation_are_lost(script):
    source = read(
        script(f"{RUN} --do_train \\\n --learning_rate 1 \\\n # --x \\\n --warmup_steps 5")
    )
    assert "warmup" not in str(source.schedule)
    assert [(n.kind, n.key) for n in source.notes if hasattr(n, "kind")] == [
        ("no-effect", "warmup_steps")
    ]


def test_one_of_several_commands_is_selected(script, show, refused):
    path = script(f"{RUN} {FLAGS}\n\n{RUN} {FLAGS} --max_steps 50")
    assert "line-1, line-3" in refused(path)
    assert show(path, "--select", "line-3")["total"] == 50


def test_a_script_that_trains_nothing_is_refused_with_its_flags_about_the_rate(script):
    with pytest.raises(UnrecognisedError, match=r"was found\. To see"):
        read(script("ls --all"))
    with pytest.raises(UnrecognisedError, match=r"It has lr = 0.1 \(line 1\), epochs"):
        read(f"{RUN} --lr 0.1 --epochs 3")
