"""The shapes in which readers give keys."""

from soundshard.dataset.records.schema import Field, Shape


def given_shape(field: Field) -> Shape:
    """An array that a record lacks is given with no rows, so its length is never fixed."""
    shape = (None, *field.shape[1:]) if field.optional and field.shape else field.shape
    return (None,) if _is_ambiguous(shape) and not field.shape_key else shape


def needs_stored_shape(field: Field) -> bool:
    return _is_ambiguous(given_shape(field))


def _is_ambiguous(shape: Shape) -> bool:
    """Whether the number of values is too little to tell the shape."""
    return None in shape[1:] or (None in shape and 0 in shape)
