"""The records of one dataset that go into batches."""

from typing import NamedTuple

from soundshard.dataset.reading.stored_records import Places, StoredRecords


class Selection(NamedTuple):
    """Some records of one dataset. A mix has one selection for each of its sources."""

    stored: StoredRecords
    places: Places

    def by_split(self) -> dict[str, Places]:
        """The places in each split. Splits with none of these records are left out."""
        found, start = {}, 0
        for name, split in self.stored.splits.items():
            places = self.places[(self.places >= start) & (self.places < start + split.records)]
            if len(places):
                found[name] = places
            start += split.records
        return found
