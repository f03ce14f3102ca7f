"""Which roles the columns of one table have so far, and which columns are still free."""

from soundshard.core.errors import UsageError, closest, quoted
from soundshard.sources.manifest import columns
from soundshard.sources.manifest.choices import Choice, flags, offer, some_cells
from soundshard.sources.manifest.sample import Sample, plain_text
from soundshard.sources.manifest.table import Table


class Roles:
    """Starts from --column and the standard names. Guesses add to it with `take`."""

    def __init__(self, table: Table, sample: Sample) -> None:
        header = table.header
        self.columns = found = _assign(table, sample)
        self.chosen = columns.chosen_columns(table.options)  # by the user or a description
        self.taken = dict(found.names)  # the column of each role that has one
        self.settings = dict(self.chosen)  # --column, with the guesses added
        self.unused = [name for i, name in enumerate(header) if name and i not in found.used]
        self.spare = [name for name in self.unused if sample.cells[name]]  # unused, with values
        self.kept = {header[i] for i in found.wanted.values() if i is not None}

    def is_open(self, *roles: str) -> bool:
        """Whether no column has any of these roles, and the user has not said that none has."""
        return not any(role in self.taken or role in self.chosen for role in roles)

    def take(self, role: str, column: str) -> None:
        self.taken[role] = self.settings[role] = column
        self.spare.remove(column)
        self.unused.remove(column)


def _assign(table: Table, sample: Sample) -> columns.Columns:
    header = table.header
    try:
        found = columns.assign(header, table.options, table.name)
    except columns.AmbiguousRoleError as error:
        choices = []
        for index in error.positions:
            name = header[index]
            if header.count(name) == 1:
                column, shown = name, sample.shown(name)
            else:
                cells = (plain_text(record.cells[index]) for record in sample.records)
                column, shown = str(index + 1), some_cells(cells)
            choices.append(Choice(flags(**{error.role: column}), shown))
        problem = f"several columns could be the {error.role}. Choose:"
        raise table.error(offer(problem, choices)) from None
    if found.absent:
        problems = [
            f"{table.name} has no column {quoted(name)} for {use}.{closest(name, header)}"
            for name, use in found.absent
        ]
        raise UsageError(f"{' '.join(problems)} It has {columns.shown(header)}.")
    return found
