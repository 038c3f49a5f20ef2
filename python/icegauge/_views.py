"""How the binary's JSON becomes objects."""

from collections.abc import Callable
from datetime import datetime
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from . import _arrow
from ._errors import ChecksFailed, Error

if TYPE_CHECKING:
    import pyarrow


def _reader(hint: Any) -> Callable[[Any], Any]:
    """The JSON leaves out some lists that are empty, and some flags that are false."""
    if get_origin(hint) is UnionType:
        read = _reader(next(kind for kind in get_args(hint) if kind is not NoneType))
        return lambda value: None if value is None else read(value)
    if get_origin(hint) is list:
        read = _reader(get_args(hint)[0])
        return lambda items: [read(item) for item in items or []]
    if get_origin(hint) is dict:
        return lambda value: value or {}
    if hint is datetime:
        return datetime.fromisoformat
    if hint is bool or (isinstance(hint, type) and issubclass(hint, View)):
        return hint  # type: ignore[no-any-return]
    return lambda value: value


class View:
    """An object of the JSON. Each annotation of a subclass is an attribute, and `view["key"]` reads any key."""

    _shown: ClassVar[tuple[str, ...]] = ()
    _fields: ClassVar[dict[str, Callable[[Any], Any]]]

    def __init_subclass__(cls) -> None:
        cls._fields = {name: _reader(hint) for name, hint in get_type_hints(cls).items() if not name.startswith("_")}

    def __init__(self, json: dict[str, Any]) -> None:
        self.json = json
        for name, read in self._fields.items():
            setattr(self, name, read(json.get(name.removesuffix("_"))))

    def __getitem__(self, key: str) -> Any:
        return self.json[key]

    def __repr__(self) -> str:
        names = self._shown or list(self._fields)[:3]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class Verdict(View):
    """The result of a command that judges data. It is true only if it passed."""

    status: Literal["passed", "failed", "error", "no_data"]
    _html: str | None = None
    _parquet: bytes | None = None

    @property
    def passed(self) -> bool:
        """Whether the command exits 0. Rules of severity `warn` may have failed."""
        return self.status in ("passed", "no_data")

    def raise_for_status(self) -> None:
        """Raises `ChecksFailed` if the data is at fault, and `Error` if it could not be judged."""
        if self.status == "failed":
            raise ChecksFailed(self)
        if not self.passed:
            raise Error(str(self), self)

    def __bool__(self) -> bool:
        return self.passed

    def _attach(self, html: str | None, parquet: bytes | None) -> None:
        self._html, self._parquet = html, parquet

    def _rows(self, keyword: str) -> "pyarrow.Table":
        if self._parquet is None:
            raise Error(f"no rows were kept; they need {keyword}=True, and a run that judges rows")
        return _arrow.read(self._parquet)

    def _repr_html_(self) -> str | None:
        """The frame has an origin of its own, so the page's style and script cannot reach the notebook."""
        from html import escape

        return self._html and (
            f'<iframe title="icegauge" sandbox="allow-scripts" srcdoc="{escape(self._html)}" '
            'style="width: 100%; height: 640px; border: 1px solid #8884; resize: vertical"></iframe>'
        )
