"""The kinds of entry in a model file. Each writes a value under a key, and checks what it reads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np
from scipy.sparse import csr_array

type Entries = dict[str, Any]
"""By dotted key, an array or a value that JSON can hold."""

REQUIRED: Any = object()
ABSENT: Any = object()  # as a default: the attribute need not exist


@dataclass(frozen=True)
class Source:
    """The entries that are still unread, and the sizes that those before them have shown."""

    entries: Entries
    sizes: dict[str, int] = field(default_factory=dict)

    def peek(self, key: str) -> Any:
        """Look at an entry, which must exist."""
        if key not in self.entries:
            raise ValueError(f"it lacks the key {key!r}.")
        return self.entries[key]

    def take(self, key: str) -> Any:
        """Read an entry."""
        entry = self.peek(key)
        del self.entries[key]
        return entry

    def check_shape(self, key: str, shape: tuple[int, ...], names: tuple[str, ...]) -> None:
        """Hold a shape to the sizes of these names. The name "" stands for any size."""
        if len(shape) != len(names):
            raise ValueError(f"{key!r} has the shape {shape}, but needs {len(names)} dimensions.")
        for name, size in zip(names, shape, strict=True):
            if name and self.sizes.setdefault(name, size) != size:
                raise ValueError(f"{key!r} has the shape {shape}, but {name} = {self.sizes[name]}.")


class Field(ABC):
    """A kind of entry."""

    tag: str | None = None  # what stands at the key itself, if the parts stand below it

    @abstractmethod
    def write(self, entries: Entries, key: str, value: Any) -> None:
        """Put a value at `key`, and at keys below it."""

    @abstractmethod
    def read(self, source: Source, key: str) -> Any:
        """Take a value from there, or raise a ValueError that names the key."""


class Value(Field):
    """Plain data of an annotated type, such as ``float | None`` or ``dict[int, str]``."""

    def __init__(self, annotation: Any, size: str = "") -> None:
        self.annotation, self.size = annotation, size  # `size` names an integer that is one

    def write(self, entries: Entries, key: str, value: Any) -> None:
        entries[key] = _plain(value)

    def read(self, source: Source, key: str) -> Any:
        try:
            value = _typed(source.take(key), self.annotation)
        except TypeError:
            expected = (
                self.annotation.__name__ if type(self.annotation) is type else self.annotation
            )
            raise ValueError(f"{key!r} must be of the type {expected}.") from None
        if self.size:
            source.check_shape(key, (value,), (self.size,))
        return value


class Array(Field):
    """A dense array of floats, or of another of NumPy's `kinds`, with a name for each size."""

    def __init__(self, *sizes: str, kinds: str = "f") -> None:
        self.sizes, self.kinds = sizes, kinds

    def write(self, entries: Entries, key: str, value: Any) -> None:
        entries[key] = np.asarray(value)

    def read(self, source: Source, key: str) -> Any:
        array = source.take(key)
        if not (isinstance(array, np.ndarray) and array.dtype.kind in self.kinds):
            raise ValueError(f"{key!r} must be an array of NumPy's kind {self.kinds!r}.")
        source.check_shape(key, array.shape, self.sizes)
        return array


class Names(Value):
    """An array of text objects, as scikit-learn keeps the names of features."""

    def __init__(self) -> None:
        super().__init__(list[str])

    def read(self, source: Source, key: str) -> Any:
        return np.array(super().read(source, key), object)


class Sparse(Field):
    """A CSR matrix, as its ``data``, ``indices``, ``indptr`` and ``shape``."""

    tag, cls = "csr", csr_array
    _PARTS = (
        ("data", Array("")),
        ("indices", Array("", kinds="i")),
        ("indptr", Array("", kinds="i")),
    )

    def __init__(self, *sizes: str) -> None:
        self.sizes = sizes

    def write(self, entries: Entries, key: str, value: Any) -> None:
        entries |= {key: self.tag, f"{key}.shape": _plain(value.shape)}
        entries |= {f"{key}.{name}": getattr(value, name) for name, _ in self._PARTS}

    def read(self, source: Source, key: str) -> Any:
        _check_tag(source, key, self.tag)
        shape = tuple(Value(list[int]).read(source, f"{key}.shape"))
        source.check_shape(key, shape, self.sizes)
        parts = tuple(part.read(source, f"{key}.{name}") for name, part in self._PARTS)
        try:
            matrix = csr_array(parts, shape=shape)
            matrix.check_format()  # compiled code trusts the indices
        except ValueError as error:
            raise ValueError(f"{key!r} is no valid sparse matrix: {error}.") from error
        return matrix


class Key(NamedTuple):
    """One line of the schema. When an attribute is renamed, only `attribute` changes."""

    name: str
    field: Field
    attribute: str = ""  # by default, the name
    default: Any = REQUIRED  # for a key that earlier files lack


class Record(Field):
    """An object whose class takes its attributes by keyword. Its `tag` is its name in files."""

    def __init__(self, tag: str, cls: type, *keys: Key, has_own_sizes: bool = False) -> None:
        self.tag, self.cls, self.keys, self.has_own_sizes = tag, cls, keys, has_own_sizes

    def write(self, entries: Entries, key: str, value: Any) -> None:
        entries[key] = self.tag
        for name, part, attribute, default in self.keys:
            if default is not ABSENT or hasattr(value, attribute or name):
                part.write(entries, f"{key}.{name}", getattr(value, attribute or name))

    def read(self, source: Source, key: str) -> Any:
        return self.cls(**self._read_state(source, key))

    def _read_state(self, source: Source, key: str) -> dict[str, Any]:
        _check_tag(source, key, self.tag)
        source, state = replace(source, sizes={}) if self.has_own_sizes else source, {}
        for name, part, attribute, default in self.keys:
            if default is REQUIRED or f"{key}.{name}" in source.entries:
                state[attribute or name] = part.read(source, f"{key}.{name}")
            elif default is not ABSENT:
                state[attribute or name] = default
        return state


class Estimator(Record):
    """A fitted estimator. A parameter that the file lacks takes its default."""

    _PARAMETER = Value(bool | int | float | str | list[int] | None)

    def write(self, entries: Entries, key: str, value: Any) -> None:
        super().write(entries, key, value)
        # The fitted state is on the host, and the machine that loads it may have no GPU or cluster.
        parameters = value.get_params() | {"backend": "cpu", "dtype": np.dtype(value.dtype).name}
        if not isinstance(value.random_state, int | np.integer):
            parameters["random_state"] = None
        entries |= {f"{key}.parameters.{name}": _plain(x) for name, x in parameters.items()}

    def read(self, source: Source, key: str) -> Any:
        estimator = self.cls()
        vars(estimator).update(self._read_state(source, key))
        for name in estimator.get_params():
            if (place := f"{key}.parameters.{name}") in source.entries:
                value = self._PARAMETER.read(source, place)
                setattr(estimator, name, tuple(value) if isinstance(value, list) else value)
        return estimator.set_params(backend="cpu")


class OneOf(Field):
    """One of several kinds of entry, told apart by their tags; None may be among them."""

    def __init__(self, *choices: Field | None) -> None:
        self.is_optional = None in choices
        self.choices = {choice.tag: choice for choice in choices if choice is not None}

    def write(self, entries: Entries, key: str, value: Any) -> None:
        if value is None and self.is_optional:
            entries[key] = None
            return
        tags = (tag for tag, x in self.choices.items() if type(value) is getattr(x, "cls", None))
        if (tag := next(tags, None)) not in self.choices:
            raise TypeError(f"A model file cannot hold a {type(value).__name__} as {key!r}.")
        self.choices[tag].write(entries, key, value)

    def read(self, source: Source, key: str) -> Any:
        entry = source.peek(key)
        if entry is None and self.is_optional:
            return source.take(key)
        tag = entry if isinstance(entry, str) and entry in self.choices else None
        if tag not in self.choices:
            raise ValueError(f"{key!r} must be one of {', '.join(map(repr, self.choices))}.")
        return self.choices[tag].read(source, key)


class Items(Field):
    """A list: its length, and each item under its number. An item's sizes are its own."""

    def __init__(self, item: Field) -> None:
        self.item = item

    def write(self, entries: Entries, key: str, value: Any) -> None:
        entries[key] = len(value)
        for number, item in enumerate(value):
            self.item.write(entries, f"{key}.{number}", item)

    def read(self, source: Source, key: str) -> Any:
        numbers = range(Value(int).read(source, key))
        return [self.item.read(replace(source, sizes={}), f"{key}.{at}") for at in numbers]


def optional(kind: Field) -> OneOf:
    """Allow None in place of an entry."""
    return OneOf(kind, None)


def _check_tag(source: Source, key: str, tag: str | None) -> None:
    if not (isinstance(entry := source.take(key), str) and entry == tag):
        raise ValueError(f"{key!r} must be {tag!r}.")


def _plain(value: Any) -> Any:
    """Convert to what JSON holds."""
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _typed(value: Any, annotation: Any) -> Any:
    """Convert from what JSON holds; raise a TypeError if that is not of the annotated type."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        fitting = (part for part in parts if type(value) is (get_origin(part) or part))
        return _typed(value, next(fitting, float if float in parts else NoneType))
    if origin is list and isinstance(value, list):
        return [_typed(item, parts[0]) for item in value]
    if origin is dict and isinstance(value, dict):
        return {parts[0](name): _typed(item, parts[1]) for name, item in value.items()}
    if type(value) is annotation or (annotation is float and type(value) is int):
        return value
    raise TypeError
