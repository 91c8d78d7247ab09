"""One small module per kind of config."""

from lrplan.readers.configs import _fairseq, _graphcore, _lrplan, _mindformers

CONFIGS = {
    "lrplan": _lrplan.FORMAT,
    "fairseq": _fairseq.FORMAT,
    "graphcore": _graphcore.FORMAT,
    "mindformers": _mindformers.FORMAT,
}
