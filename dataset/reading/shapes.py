"""The shape that a key has after parsing, which may be less exact than its stored shape."""

from soundshard.dataset.records.schema import Field, Shape


def parsed_shape(field: Field) -> Shape:
    """A record that lacks an array gets an empty one, so an optional array's length can vary."""
    shape = (None, *field.shape[1:]) if field.optional and field.shape else field.shape
    return (None,) if _is_ambiguous(shape) and not field.shape_key else shape


def needs_stored_shape(field: Field) -> bool:
    """Whether a parser must read the field's shape key to reshape its values."""
    return _is_ambiguous(parsed_shape(field))


def _is_ambiguous(shape: Shape) -> bool:
    """Whether the shape cannot be worked out from the number of values."""
    return None in shape[1:] or (None in shape and 0 in shape)
