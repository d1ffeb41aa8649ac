"""Column types that take a stranger's text alike on SQLite and PostgreSQL."""

import zlib
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Dialect, LargeBinary, Text, TypeDecorator


def storable(text: str) -> str:
    """Without the NULs and lone surrogates that PostgreSQL refuses."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


class Prose(TypeDecorator[str]):
    """Text that is made storable."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class JsonColumn(TypeDecorator[Any]):
    """A pydantic value, stored as JSON text. Assign a new value to change it."""

    impl = Text
    cache_ok = True

    def __init__(self, model: type) -> None:
        super().__init__()
        self.model = model
        self._adapter: TypeAdapter[Any] = TypeAdapter(model)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


class Packed(TypeDecorator[Any]):
    """A large pydantic value, stored as JSON that zlib has compressed. Assign a new value to change it."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, model: type) -> None:
        super().__init__()
        self.model = model
        self._adapter: TypeAdapter[Any] = TypeAdapter(model)

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(self._adapter.dump_json(value))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(zlib.decompress(value))
