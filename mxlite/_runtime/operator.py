"""How an operator is defined, and the registry of definitions."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from mxlite._runtime import loading
from mxlite._runtime.attributes import Argument, parse
from mxlite._runtime.config import Settings
from mxlite._runtime.refitting import holds_extents
from mxlite._runtime.spec import DType, Shape, Spec
from mxlite.errors import InvalidTypeError, InvalidValueError, suggestion

if TYPE_CHECKING:
    from mxlite._runtime.plan import Call

REQUIRED: Any = object()


class Attribute(NamedTuple):
    annotation: Any
    default: Any  # REQUIRED if there is none.

    @property
    def is_argument(self) -> bool:
        return self.annotation is Argument


class Operator:
    """The base of every definition. An instance is an operator with its attributes parsed.

    A subclass declares its attributes as annotated fields, in MXNet's positional order; `attributes.py`
    lists the annotations. `infer` does all validation and returns the dense `Spec` of the output, or a
    list of them. `reference` defines the values: it gets read-only NumPy arrays, may return views of them,
    and its result is cast to the inferred dtype, though never reshaped, except from () to (1,).
    Both take the inputs positionally, with None for an optional input that is absent.
    Neither names the operator in its errors, as the dispatcher does that.

    If each output depends on a window of the inputs, `error_scale` takes the arguments of `reference`, and gives for
    each the magnitude of which rounding errors may be a share. Otherwise checks go by the largest output.

    An operator that has a sparse form defines `infer_stype`, and a `sparse_reference`: the reference, but with
    `sparse.Parts` for each sparse input, and Parts or dense values for each result.

    Gradient rules call other operators on NDArrays. There is either a `gradient_<input>` for each input that has a
    gradient, or one `gradient` that returns those of the leading inputs, with None for zeros. A rule's parameters
    say what it reads, and only that is saved:
      an input's name       the array, None if it is absent, or a list if it is variadic
      `out`, `outs`         the first output; all of them
      `hidden`              the outputs after the first
      `grad`, `grads`       the first output's gradient; those of all, with None for zeros
      `specs`, `out_specs`  the dense specs of the inputs (None if absent) and of the outputs
      `wanted`              for each input, whether its gradient will be used
    A rule never writes to what it is given. It sees float16 arrays and specs as float32, and the tape rounds.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]
    # "bias?" is optional. "*data" takes any number of arrays, and comes last.
    inputs: ClassVar[tuple[str, ...]]
    # Whether two runs on the same inputs differ, so that results cannot be checked against the reference.
    is_random: ClassVar[bool] = False
    # Whether `out=` dictates the dtype and layout. Other operators refuse another dtype, and may change the layout.
    casts_to_out: ClassVar[bool] = False
    # Whether it only reshapes or transposes its first input, so that a kernel could read that in its place.
    is_view: ClassVar[bool] = False
    # Whether its output's shape depends on values, so that `infer` gives only an upper bound. It must `expand`.
    has_dynamic_shape: ClassVar[bool] = False
    # Whether no gradient flows through it, as for comparisons, so that it needs no rule.
    has_zero_gradient: ClassVar[bool] = False
    # Whether its rules run even if no gradient reaches it, as a loss head's do behind BlockGrad.
    starts_gradient: ClassVar[bool] = False
    # Whether its inputs may be complex, as only np's can be. The references of others would drop the imaginary parts.
    takes_complex: ClassVar[bool] = False
    # Whether `expand` serves every call that has a sparse input, as when arguments decide the storage type.
    expands_sparse: ClassVar[bool] = False
    # Whether its gradient rules may be given a sparse `grad`. Others get a dense copy.
    takes_sparse_gradient: ClassVar[bool] = False
    # Whether its gradient rules read dense copies of sparse arrays, as those of a call without a sparse form do.
    saves_dense: ClassVar[bool] = False
    # The inputs that it updates in place. `infer` and `reference` give their new values after the outputs.
    # A call that lists them at the end of `out=` is the kernel itself, and runs no Python.
    mutates: ClassVar[tuple[str, ...]] = ()
    # The inputs that a symbol lists as auxiliary states and not as arguments.
    auxiliary: ClassVar[tuple[str, ...]] = ()
    # Whether it is ours. A user's definition is always shown plain integers.
    is_built_in: ClassVar[bool] = True
    # The attributes whose integers change with the shapes, so that a plan is refitted to them as to those.
    extent_attributes: ClassVar[tuple[str, ...]] = ("shape", "begin", "end", "extents")
    # A repeated call runs no Python. So if the validity of an `Argument` turns at some values, these are the least of
    # each stretch. A call is checked anew in another stretch, and NaN lies before the first.
    argument_thresholds: ClassVar[Mapping[str, Sequence[float]]] = {}
    # The inherited attributes that it does not take, and that so keep their defaults.
    _fixed: ClassVar[tuple[str, ...]] = ()

    infer: Callable[..., Any]
    reference: Callable[..., Any]
    sparse_reference: Callable[..., Any]
    error_scale: Callable[..., Any]
    expand: Callable[..., Any]

    def __init__(self, **given: object) -> None:
        declared = self.attributes()
        for name in given.keys() - declared.keys():
            known = ", ".join(declared) or "none"
            raise InvalidTypeError(f"unknown attribute {name!r}; it takes: {known}.{suggestion(name, declared)}")
        for name, attribute in declared.items():
            if name in given:
                setattr(self, name, parse(name, given[name], attribute.annotation))
            elif attribute.default is REQUIRED:
                raise InvalidTypeError(f"the attribute {name} is required")

    def expands(self, settings: Settings) -> bool:
        """Tell whether `expand` serves the call, and no kernel. It takes NDArrays and calls other operators."""
        return False

    def transposes_matrix(self) -> bool:
        """Tell whether the result of a valid call on a matrix is its transpose, which small weights need not copy."""
        return False

    def lowered(self, call: "Call") -> "Operator":
        """Return the operator that serves a valid call: this one, or one with the same values and better kernels."""
        return self

    def infer_stype(self, *inputs: Any) -> str | Sequence[str] | None:
        """Return the storage type of the output or of each, from the specs of the inputs as they are.

        None says that the call has no sparse form, so sparse inputs are made dense.
        """
        return None

    def sparse_gradients(self, *inputs: Any) -> Sequence[str] | None:
        """Name the inputs whose gradients are row_sparse, so that an executor can make their arrays so.

        None says that they follow the output's gradient, if the operator takes a sparse one or all is row_sparse.
        """
        return None

    def used_inputs(self) -> list[str]:
        """Name the inputs that these attributes call for. A symbol makes a variable of each that is not given."""
        return [name for name in self.inputs if name.isidentifier()]

    def usual_dtypes(self) -> Sequence[DType]:
        """Return a dtype that suits each input in turn, if a symbol could not guess them, as codes beside floats."""
        return ()

    def output_names(self) -> list[str]:
        """Name each output, as a symbol shows it after the node's own name."""
        return ["output"]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        """Return, by name, the shapes of further inputs that follow from the first."""
        return {}

    @classmethod
    @functools.cache
    def attributes(cls) -> Mapping[str, Attribute]:
        annotations: dict[str, Any] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Operator)]):
            annotations.update(base.__annotations__)
        return {
            name: Attribute(annotation, getattr(cls, name, REQUIRED))
            for name, annotation in annotations.items()
            if getattr(annotation, "__origin__", None) is not ClassVar and name not in cls._fixed
        }

    @classmethod
    @functools.cache
    def input_names(cls) -> list[str]:
        return [name.strip("*?") for name in cls.inputs]

    @classmethod
    @functools.cache
    def is_variadic(cls) -> bool:
        return any(name.startswith("*") for name in cls.inputs)

    @classmethod
    def signature(cls) -> inspect.Signature:
        """Return the signature of the operator's function. What a call must give has no default."""
        parameter = inspect.Parameter
        kind = parameter.KEYWORD_ONLY if cls.is_variadic() else parameter.POSITIONAL_OR_KEYWORD
        defaults = {name.strip("?"): None if name.endswith("?") else REQUIRED for name in cls.inputs}
        defaults |= {name: attribute.default for name, attribute in cls.attributes().items()}
        parameters: list[inspect.Parameter] = []
        for name, default in defaults.items():
            if name.startswith("*"):
                parameters.append(parameter(name[1:], parameter.VAR_POSITIONAL))
                continue
            # Python cannot show a required positional parameter after an optional one.
            if default is REQUIRED and any(earlier.default is not parameter.empty for earlier in parameters):
                kind = parameter.KEYWORD_ONLY
            parameters.append(parameter(name, kind, default=parameter.empty if default is REQUIRED else default))
        return inspect.Signature(
            [*parameters, *(parameter(name, parameter.KEYWORD_ONLY, default=None) for name in ("out", "name"))]
        )

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Spelling:
    """A dialect's way to call an operator. It takes the same arguments, and has its own rules for dtypes and shapes."""

    is_built_in, extent_attributes = True, ()

    def __init__(self, name: str, definition: type[Operator]) -> None:
        self.name, self.definition = name, definition

    def __call__(self, **attributes: object) -> Operator:
        return self.definition(**attributes)

    def plan(self, op: Operator, inputs: Sequence[Spec]) -> tuple[Operator, Sequence[DType], Spec]:
        """Validate a call in place of `infer`. Return the operator, the dtype for each input, and the result."""
        raise NotImplementedError


Definition = TypeVar("Definition", bound=type[Operator])

_by_name: dict[str, type[Operator]] = {}
# For each name and alias of a built-in operator, loaded or not: its module, and its first name.
_announced: dict[str, tuple[str, str]] = {}
_modules_by_prefix: dict[str, str] = {}


def operator(name: str, inputs: Sequence[str] = (), aliases: Sequence[str] = ()) -> Callable[[Definition], Definition]:
    """Register the decorated class under MXNet's `name` for it, and under each alias."""

    def register(definition: Definition) -> Definition:
        for each in name, *aliases:
            if each in _by_name or (each in _announced and not definition.__module__.startswith("mxlite.")):
                raise InvalidValueError(f"an operator named {each!r} exists already")
        definition.name, definition.inputs, definition.aliases = name, tuple(inputs), tuple(aliases)
        _by_name.update(dict.fromkeys([name, *aliases], definition))
        return definition

    return register


def announce(module: str, operators: Iterable[Sequence[str]]) -> None:
    """Give the name and aliases of each operator in a module, which is imported when one of them is asked for."""
    for names in operators:
        _announced.update(dict.fromkeys(names, (module, names[0])))


def load_on_demand(prefix: str, module: str) -> None:
    """Name the module that defines the inner operators whose names begin with `prefix`."""
    _modules_by_prefix[prefix] = module


def _inner_module(name: str) -> str | None:
    return next((module for prefix, module in _modules_by_prefix.items() if name.startswith(prefix)), None)


def _module_of(name: str) -> str | None:
    return _announced[name][0] if name in _announced else _inner_module(str(name))


def _is_listed(name: str) -> bool:
    """Tell whether namespaces and lists of operators have it. Those that have such a prefix or a dot are inner."""
    return name in _announced or ("." not in name and not _inner_module(name))


def find_on_demand(name: str) -> type[Operator] | None:
    """Return the definition if it is one of the inner ones that load on demand."""
    if not (module := _inner_module(name)):
        return None
    loading.load(module)
    return _by_name.get(name)


def _forget_unfinished() -> None:
    for name in list(_by_name):
        if (module := _module_of(name)) and module not in sys.modules:
            _by_name.pop(name, None)


def find_operator(name: str) -> type[Operator]:
    if module := _module_of(name):
        loading.load(module)
    if name not in _by_name:
        raise InvalidValueError(f"there is no operator named {name!r}.{suggestion(name, operator_names())}")
    return _by_name[name]


def built_in_name(name: str) -> str | None:
    """Return the first name of the announced operator that has this name or alias, if there is one."""
    return _announced[name][1] if name in _announced else None


def operator_names(prefix: str = "") -> list[str]:
    """Return the names and aliases that begin with `prefix`: the built-in ones, and then users' in their order."""
    return [name for name in {**_announced, **_by_name} if name.startswith(prefix) and _is_listed(name)]


def operators_by_name(prefix: str = "") -> dict[str, type[Operator]]:
    """Return the definitions whose name or alias begins with `prefix`, by the rest of that name."""
    return {name.removeprefix(prefix): find_operator(name) for name in operator_names(prefix)}


def operators() -> list[type[Operator]]:
    """Return each definition once."""
    return list(dict.fromkeys(operators_by_name().values()))


def loaded_operators() -> list[type[Operator]]:
    """Return those of `operators` that have been registered so far, oldest first."""
    return [definition for definition in dict.fromkeys(list(_by_name.values())) if _is_listed(definition.name)]


loading.cleaners.append(_forget_unfinished)
holds_extents(Operator)
