"""What a build must check, and what its recipe inherits, when a source is a soundshard dataset."""

import posixpath

import pyarrow.compute as pc

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.core.errors import UsageError, printable
from soundshard.dataset.index import read_index
from soundshard.dataset.model import DATASET, Dataset, open_dataset
from soundshard.pipeline.request import Request
from soundshard.sources.accounting import FileFilter
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.kinds import chosen_kind
from soundshard.sources.stored_dataset import RECORDING, dataset_folder, kept_columns

_ROUNDING_SECONDS = 1e-6


def with_dataset_sources(request: Request, recipe: Recipe) -> Recipe:
    """Refuse what cannot be built from the request's datasets, and give the recipe their columns.

    A recipe that sets `output.keep_columns` itself is left as it is.
    """
    columns_of_sources = []
    for source in request.named_sources():
        folder = _dataset_folder(source.location, request)
        if folder is None:
            columns_of_sources.append(list[str]())
            continue
        _check_not_the_output(folder, request)
        dataset = open_dataset(folder)
        if request.split and not source.split and request.split_by in (None, "id", "path"):
            _check_no_shared_audio(folder, dataset)
        columns_of_sources.append(kept_columns(dataset))

    first, *others = columns_of_sources
    common = tuple(name for name in first if all(name in columns for columns in others))
    if not common or "keep_columns" in recipe.output.model_fields_set:
        return recipe
    output = recipe.output.model_copy(update={"keep_columns": common})
    return recipe.model_copy(update={"output": output})


def _dataset_folder(location: str, request: Request) -> str | None:
    """The dataset that a source will be read as, if any."""
    entry = storage.stat(location)
    if entry and posixpath.basename(location) != DATASET:
        return None
    if not entry and not storage.stat(storage.join(location, DATASET)):
        return None
    kind = request.source_kind
    ignore = (request.ignore,) if isinstance(request.ignore, str) else tuple(request.ignore)
    if kind:
        description = chosen_kind(kind).description
        kind, ignore = description.layout or kind, (*description.ignore, *ignore)
    options = SourceOptions(ignore=ignore, run_outputs=(request.destination, request.work_folder))
    files = [entry] if entry else FileFilter(location, options).kept(storage.walk(location))
    return dataset_folder(location, list(files), kind)


def _check_not_the_output(folder: str, request: Request) -> None:
    places = [folder, request.destination]
    source, out = (posixpath.realpath(p) if storage.is_local(p) else p for p in places)
    if source == out:
        raise UsageError(
            f"{printable(folder)} is a soundshard dataset, and is both the source and the output. "
            "The build would replace the audio that it reads. Name another folder with -o."
        )


def _check_no_shared_audio(folder: str, dataset: Dataset) -> None:
    """Overlapping windows, and copies at other speeds, must not be assigned to splits singly."""
    places = read_index(folder, dataset, ["path", "start", "end"]).table.drop_null()
    places = places.sort_by([("path", "ascending"), ("start", "ascending")])
    earlier, later = places.slice(0, max(0, len(places) - 1)), places.slice(1)
    overlaps = pc.and_(
        pc.equal(earlier["path"], later["path"]),
        pc.greater(pc.subtract(earlier["end"], later["start"]), _ROUNDING_SECONDS),
    )
    if len(shared := earlier["path"].filter(overlaps)):
        raise UsageError(
            f"Several records of {printable(folder)} hold the same part of "
            f"{printable(shared[0].as_py())}, so --split could put that audio into two splits. "
            f"Add --split-by {RECORDING}."
        )
