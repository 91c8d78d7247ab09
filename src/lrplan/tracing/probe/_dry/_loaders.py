"""Loaders that repeat a batch, in place of loading one.

The real sampler still runs, so an epoch keeps its number of batches, and each batch its size. A
loader over an `IterableDataset` stays real, because only reading it shows where it ends.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Callable

from .._patching import around
from ._repeats import Repeats
from ._state import DryState


def prepare(state: DryState) -> None:
    """Watch the loaders from the start, as the dry run begins in the middle of an epoch."""
    module = state.torch.utils.data.dataloader
    loaders = _Loaders(state)
    around(module.DataLoader, "__iter__", loaders.begin_epoch)
    around(module._BaseDataLoaderIter, "_next_index", loaders.draw_indices)
    around(module._BaseDataLoaderIter, "__next__", loaders.next_batch)


class _Loaders:
    def __init__(self, state: DryState) -> None:
        self._state = state
        self._data = state.torch.utils.data
        self._begin_real_epoch = self._data.DataLoader.__iter__
        self._batches = Repeats(state.torch)

    def begin_epoch(self, begin: Callable[[Any], Any], loader: Any) -> Any:
        if isinstance(loader.dataset, self._data.IterableDataset):
            return begin(loader)
        if self._state.is_active:
            iterator = self._data.dataloader._BaseDataLoaderIter(loader)  # It starts no workers.
        else:
            if persistent := getattr(loader, "_iterator", None):
                _pending(persistent).clear()
            iterator = begin(loader)
        iterator._lrplan_loader = loader
        return iterator

    def draw_indices(self, draw: Callable[[Any], Any], iterator: Any) -> Any:
        indices = draw(iterator)
        _pending(iterator).append(indices)
        return indices

    def next_batch(self, load: Callable[[Any], Any], iterator: Any) -> Any:
        loader = vars(iterator).get("_lrplan_loader")
        pending = _pending(iterator)
        if loader is None or not self._state.is_active:
            batch = load(iterator)
            if pending:
                pending.popleft()
            return batch

        indices = pending.popleft() if pending else next(iterator._sampler_iter)
        is_batch = loader.batch_sampler is not None or isinstance(indices, (list, tuple))
        size = len(indices) if is_batch else getattr(indices, "shape", None)
        repeat = self._batches.find(loader, size)
        if repeat is None:
            repeat = self._batches.keep(loader, size, self._load_one(loader, indices))
        return repeat()

    def _load_one(self, loader: Any, indices: Any) -> Any:
        """Load a batch as its loader would. A data set may work only inside a worker."""
        if loader.batch_sampler is None:
            sampling = {"sampler": [indices], "batch_size": None}
        else:
            sampling = {"batch_sampler": [indices]}
        single = self._data.DataLoader(
            loader.dataset,
            num_workers=min(loader.num_workers, 1),
            collate_fn=loader.collate_fn,
            worker_init_fn=loader.worker_init_fn,
            multiprocessing_context=loader.multiprocessing_context,
            **sampling,
        )
        (batch,) = self._begin_real_epoch(single)
        return batch


def _pending(iterator: Any) -> deque[Any]:
    """Return the indices that an iterator has drawn for its workers, and not yet delivered."""
    pending: deque[Any] = vars(iterator).setdefault("_lrplan_pending", deque())
    return pending
