"""Column types that take a stranger's text alike on SQLite and PostgreSQL."""

from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Dialect, Text, TypeDecorator


class Prose(TypeDecorator[str]):
    """Text without the NULs and lone surrogates that PostgreSQL refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Document(TypeDecorator[Any]):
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
