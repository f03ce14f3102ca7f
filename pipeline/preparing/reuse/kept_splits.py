"""--keep-splits: take over the published splits that this build has no source for."""

from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset.records.layouts import LAYOUTS
from soundshard.pipeline.preparing.reuse.earlier import EarlierDataset
from soundshard.pipeline.preparing.scan import ScannedInputs
from soundshard.pipeline.preparing.target_ids import check_shared_with
from soundshard.transforms.work.blocks import BlockFile
from soundshard.transforms.work.job import Job, RecordFile


def shards_of_kept_splits(
    scan: ScannedInputs, job: Job, current: EarlierDataset | None
) -> dict[str, list[RecordFile]]:
    """The shards of the splits that --keep-splits takes over from the latest dataset."""
    if not current or not scan.request.keep_splits:
        return {}
    kept = [split for split in current.dataset.splits if split not in scan.gathered.splits]
    if not kept:
        return {}
    if current.index is None:
        raise SoundshardError(
            f"The index of {current.folder} is damaged, so its other splits cannot be kept. "
            "Build all splits together."
        )
    if not scan.exclusions.names <= current.exclusions.names:
        raise UsageError(
            f"The dataset that --reuse-from names has exclusions that {current.folder} lacks, and "
            "they must reach every split. Build all splits together, without --keep-splits."
        )
    check_shared_with(scan.target_ids, current, kept)
    before = _class_count(current.dataset.labels)
    now = _class_count(scan.target_ids.label_map or current.dataset.labels)
    for split in kept:
        layout = LAYOUTS[current.dataset.splits[split].recipe["output"]["layout"]]
        if before != now and "labels" in layout.needs:
            raise UsageError(
                f"The split {split} has a byte for each of {before} classes, and there are {now} "
                "now. Build all splits together, or give each run the same --labels-map."
            )
    with BlockFile(job.path("kept-splits")) as file:
        indexed = {shard.split for shard, _ in current.save_index(file)}
    return {split: current.shards[split] for split in kept if split in indexed}


def _class_count(label_map: dict[str, int]) -> int:
    return max(label_map.values(), default=-1) + 1
