"""Writing a program from a seed. Each line runs on the model at once, so the next knows what arrays there are."""

import math
import random
import re
from typing import NamedTuple

import numpy

import mxlite as mx
from tests.fuzz.programs import calls, model

NAME = re.compile(r"\bx\d+\b")
# This many seeds in a row begin with one backend, shape and dtype. So programs meet each other's plans, which tests
# the keys, and saves most of the time.
FAMILY = 100

_SMALL = [(5,), (37,), (1, 1), (6, 6), (7, 19), (2, 3, 5), (2, 17, 4), (2, 3, 4, 4), (1, 22, 3, 3), (2, 8, 1, 5)]
_SMALL += [(2, 6, 5, 5), (1, 16, 4, 4), (1, 5, 2, 3, 3), (0, 3, 2, 2)]
# Large enough to wait, to fuse, to release the GIL and to be shared among threads.
_LARGE = [(1, 45, 20, 20), (1, 32, 16, 16), (2, 22, 14, 14), (1, 80, 12, 12), (4, 64, 64), (2, 2, 64, 64), (100, 96)]
_PHOTO = (1, 4, 36, 36)
_LARGE.append(_PHOTO)
_HUGE = [(2, 24, 40, 40), (300, 280)]  # For elementwise loops on several threads.
_DTYPES = ["float32"] * 10 + ["float64", "float64", "float16", "int32", "int64", "int8", "uint8"]
_LARGEST_VALUE = 200  # Sums of such fit every dtype that does not wrap.


class Operand(NamedTuple):
    source: str
    shape: tuple
    dtype: str
    kind: str  # "nd", "np", "sparse" (which stands for any storage type) or "numpy".

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.dtype.startswith("float")

    def __str__(self):
        return self.source


class UnfitError(Exception):
    """A statement does not fit the arrays that there are."""


class Writer:
    """`lines` is the program so far, and `scope` is the model after it."""

    def __init__(self, seed):
        self._seed, self._random = seed, random.Random(f"family {seed // FAMILY}")
        self.lines, self.scope = [], model.scope()
        self._operands = {}  # By name, the newest last.
        self._calls = []  # The expression and the kind of each result so far.
        self._names = 0
        self.allows_special_values = False
        self._shapes = _SMALL if self.chance(0.8) else _LARGE if self.chance(0.95) else _HUGE
        self._is_large = self._shapes is not _SMALL
        self._room = 2 * max(map(math.prod, self._shapes)) + 2000

    def write(self):
        backend = self.pick("auto", *["auto"] * self._is_large, self._backend())
        threads = self.pick(1, 2, 3, 4, 8, 64) if self._is_large or self.chance(0.05) else 1
        self._emit(f"use(backend={backend!r}, threads={threads})")
        shape, dtype = self.pick(*self._shapes), self.pick(*_DTYPES, *["float32"] * 40 * self._is_large)
        self._random.seed(self._seed)
        self._input(shape, dtype)
        # Most programs leave most features out, so that the rest meet often.
        features = [self._np_call] * 4, [self._sparse_call] * 4, [self._gradient], [self._threads], [self._export] * 2
        statements = [self._call] * 6 + [self._write, self._write, self._disturb, self._view, self._other]
        statements += [statement for feature in features if self.chance(0.25) for statement in feature]
        statements += ([self._chain] * 6 + [self._local] * 2) * self._is_large
        for _ in range(self._random.randint(2, 8) if self._is_large else self._random.randint(3, 12)):
            try:
                self.pick(*statements)()
            except (UnfitError, IndexError, ValueError, ZeroDivisionError):
                continue
        return self

    # Choices

    def pick(self, *choices):
        return choices[int(self._random.random() * len(choices))]

    def chance(self, probability):
        return self._random.random() < probability

    def axis(self, a):
        return self._random.randrange(a.ndim)

    def permutation(self, a):
        return tuple(self._random.sample(range(a.ndim), a.ndim))

    def reshaped(self, a):
        size = math.prod(a.shape)
        return self.pick(a.shape, a.shape[::-1], (size,), (size // a.shape[-1], a.shape[-1]), (1, *a.shape)[-5:])

    def corner(self, a):
        return tuple(map(self._random.randrange, a.shape[2:]))

    def scalar(self, a):
        return self.pick(0.5, -1.5, 0.3, 2, 1, 1.0, 0, -1) if a.is_float else self.pick(0, 1, 2, 3)

    def indices(self, extent):
        return f"draw({self.pick(0, 1, 2)}, (3,), 'int32', 0, {extent})"

    def key(self, a):
        def part(extent):
            index = self._random.randrange(max(extent, 1))
            return self.pick(f"{index}", f"{index}:", f":{index + 1}", ":", ":", "::2", "::-1")

        return ", ".join(map(part, a.shape[: self.pick(1, 1, 2, a.ndim)]))

    def like(self, a, shape=None, kind="nd", dtype=None, positive=False, bound=1):
        """Return an array of the program that has this form, or else a new one. By default the form is that of `a`."""
        form = (a.shape if shape is None else shape, dtype or a.dtype, kind)
        found = [operand for operand in self._operands.values() if operand[1:] == form]
        if positive:
            found = [operand for operand in found if self.scope[operand.source].min(initial=1) > 0]
        if found and self.chance(0.8):
            return self.pick(*found)
        return self._input(*form, low=0.5 if positive else -bound, high=bound, is_newest=False)

    def weight(self, a, shape):
        """As `like`, but a new one keeps a layer's results near the size of its inputs."""
        return self.like(a, shape, bound=round(2 / math.sqrt(math.prod(shape[1:])), 3))

    def _backend(self):
        return self.pick(*mx.available_backends())

    def _operand(self, kind="nd"):
        """Mostly the newest, so that chains form."""
        found = [operand for operand in self._operands.values() if operand.kind == kind and operand.ndim]
        found = [operand for operand in found if kind == "np" or operand.dtype in _DTYPES]
        return found[-1] if self.chance(0.65) else self.pick(*found)

    def _expression(self, a):
        if a.dtype not in _DTYPES:
            raise UnfitError
        tables = [calls.FOR_ANY]
        if a.is_float:
            tables += [calls.FOR_FLOATS] + [calls.LAYERS] * (a.ndim > 1 and max(a.shape) <= calls.LONGEST_AXIS)
        return self.pick(*self.pick(*tables))(self, a)

    # Lines

    def _name(self):
        self._names += 1
        return f"x{self._names - 1}"

    def _emit(self, line, results=(), kind="nd", writes=()):
        """Add a line that makes the arrays named in `results`, and changes those in `writes`."""
        try:
            exec(line, self.scope)
            for name in (*results, *writes):
                values = numpy.asarray(self.scope[name])
                judged = values[numpy.isfinite(values)] if self.allows_special_values else values
                if values.size > self._room * 8 or not numpy.abs(judged).max(initial=0) <= _LARGEST_VALUE:
                    raise UnfitError
                if name in results and (values.size > self._room or values.ndim > 5) and "draw" not in line:
                    raise UnfitError
        except Exception as error:
            for name in results:
                self.scope.pop(name, None)
            if writes:
                self.scope = model.scope()
                exec("\n".join(self.lines), self.scope)
            raise UnfitError from error
        self.lines.append(line)
        for name in results:
            values = self.scope[name]
            self._operands[name] = Operand(name, values.shape, values.dtype.name, kind)

    def _assign(self, expression, kind="nd"):
        name = self._name()
        self._emit(self._perhaps_elsewhere(f"{name} = {expression}"), [name], kind)
        return self._operands[name]

    def _change(self, line, *targets):
        self._emit(self._perhaps_elsewhere(line), writes=[target.source for target in targets])

    def _perhaps_elsewhere(self, line):
        if self.chance(0.9):
            return line
        return f"on_threads({line!r})" if self.chance(0.15) else f"with backend({self._backend()!r}): {line}"

    def _input(self, shape, dtype, kind="nd", low=-1, high=1, is_newest=True):
        if math.prod(shape) > max(self._room, 60_000) or dtype not in _DTYPES:
            raise UnfitError
        if not dtype.startswith("float"):
            low, high = 0 if dtype == "uint8" else -3, 4
        source = f"draw({self._random.randrange(4)}, {shape}, {dtype!r}, {low}, {high})"
        if kind == "sparse":
            rows = f"draw({self._random.randrange(4)}, {(shape[0], 1)}, {dtype!r}, 0, 2, (), True)"
            source = f"(nd.relu({source}) * {rows}).tostype({self.pick('csr', 'row_sparse')!r})"
        elif 3 <= len(shape) <= 5 and self.chance(0.35):
            source += f".to_layout({self.pick(*calls.LAYOUTS[1:])!r})"
        name = self._name()
        self._emit(f"{name} = {f'as_np({source})' if kind == 'np' else source}", [name], kind)
        operand = self._operands[name]
        if not is_newest:
            self._operands = {name: operand} | self._operands
        return operand

    def _compute(self, expression, a, kind="nd"):
        """Keep the result of an expression of `a`, and perhaps drop `a` or make the call again with `out=`."""
        result = self._assign(expression, kind)
        self._calls.append((expression, kind))
        if self.chance(0.15):
            self._into(expression, self.like(result, kind=kind))
        elif self.chance(0.2) and a.source in self._operands:
            self._drop(a)

    def _into(self, expression, target):
        found = re.fullmatch(r"(nd|np)\.(\w+)\((.*)\)", expression)
        if not found or ")." in expression or found[2] in ("where", "roll", "sort"):
            raise UnfitError
        if found[1] == "nd" and self.chance(0.3):
            expression = f"call({found[2]!r}, {found[3]}, req={self.pick('add', 'add', 'null')!r})"
        self._change(f"{expression[:-1]}, out={target})", target)

    def _drop(self, a):
        self._emit(f"del {a}")
        del self._operands[a.source]

    # Statements

    def _call(self):
        a = self._operand()
        if self.chance(0.05):
            self._assign(calls.conversion(self, a))
        elif not self._is_large and self.chance(0.04):
            self._assign(calls.catalogued(self, a))
        else:
            self._compute(self._expression(a), a)

    def _chain(self):
        """A layer and calls that could join it, with a write to one of their operands now and then."""
        a = self.pick(*(a for a in self._operands.values() if a.kind == "nd" and a.shape in _LARGE and a.is_float))
        producer = calls.stem if a.shape == _PHOTO else self.pick(*calls.PRODUCERS[a.ndim])
        steps, share_of_views = [calls.transpose] * self.chance(0.15) + [producer], self.pick(0, 0.3, 1)
        for step in steps + [self.pick(*calls.FOLLOWERS) for _ in range(self.pick(1, 2, 3))]:
            if step in calls.FOLLOWERS and self.chance(0.1):
                self._change(f"{a} {self.pick(*'+*')}= {self.pick(self.like, self.scalar)(a)}", a)
                continue
            # A view of the waiting result would end the chain.
            expression = self._with_views(step(self, a), share_of_views, spared=None if step is producer else a)
            a = self._assign(expression)
            self._calls.append((expression, "nd"))
            if self.chance(0.1):
                self._write(self._operands[self.pick(*NAME.findall(expression))])

    def _with_views(self, expression, share, spared):
        def perhaps_viewed(match):
            operand = self._operands[match[0]]
            return calls.strided(self, operand) if operand != spared and self.chance(share) else match[0]

        return NAME.sub(perhaps_viewed, expression)

    def _local(self):
        """A layer on masks or outliers, whose result shows any error that leaks from one window to another."""
        images = [a for a in self._operands.values() if a.kind == "nd" and a.ndim == 4 and a.dtype == "float32"]
        a = self.pick(*(a for a in images if a.shape in _LARGE))
        if self.chance(0.25):
            self._differentiate(calls.beside_an_outlier(self, a), "")
        else:
            self._assign(self.pick(*calls.LOCAL)(self, a))

    def _view(self):
        self._assign(calls.view(self, self._operand()))

    def _write(self, a=None):
        a = a or self._operand()
        t, key = self.scalar(a), self.key(a)
        line = self.pick(
            lambda: f"{a} {self.pick(*'+-*')}= {self.like(a, kind=a.kind)}",
            lambda: f"{a} {self.pick(*'+*')}= {t}",
            lambda: f"{a}[:] = {self.like(a, self.pick(a.shape, a.shape[-1:]), a.kind)}",
            lambda: f"{a}[{key}] {self.pick('=', '=', '+=')} {t}",
            lambda: f"{a}[{key}] = {self.like(a, kind=a.kind)}[{key}]",
            lambda: f"{a}[{self.pick('1:', '::-1')}] {self.pick('=', '+=', '-=')} {a}[{self.pick(':-1', ':')}]",
            lambda: f"{a}[:-1] {self.pick('=', '+=', '*=')} {a}[1:]",
            lambda: f"{a}[[0]] = {t}",
            lambda: f"numpy.asarray({a})[{key}] = {t}",
            *([lambda: self._nd_write(a)] * 4 if a.kind == "nd" else []),
        )()
        if line:
            self._change(line, a)

    def _nd_write(self, a):
        if self.chance(0.5):
            return self._into(self._expression(self.pick(a, self.like(a))), a)
        b, t = self.like(a), self.scalar(a)
        lines = [f"{b}.copyto({a})", f"{a}.reshape((-1,))[1:40] = {t}", f"as_np({a}).T[0] = {t}"]
        if a.is_float:
            lines.append(f"nd.sgd_update({a}, {b}, lr={t}, wd=0.125, out={a})")
        return self.pick(*lines)

    def _disturb(self):
        """Change an input of an earlier call, which may be waiting or have packed it, and make the call again."""
        expression, kind = self.pick(*self._calls[-3:])
        a = self._operands.get(self.pick(*NAME.findall(expression)))
        if a is None:
            raise UnfitError
        (self._sparse_write if a.kind == "sparse" else self._write)(a)
        self._assign(expression, kind)

    def _other(self):
        a = self.pick(*self._operands.values())
        if self.chance(0.3):
            setting = self.pick("fusion", "winograd")
            self._emit(f"use({self.pick(f'backend={self._backend()!r}', f'{setting}={self.chance(0.5)}')})")
        elif a.kind in ("nd", "sparse"):
            self.pick(
                lambda: self._assign(f"{a}.asnumpy()", "numpy"),
                lambda: self._emit(self.pick(f"{a}.wait_to_read()", "nd.waitall()")),
            )()
        else:
            self._drop(a)

    def _export(self):
        exports = [operand for operand in self._operands.values() if operand.kind == "numpy"]
        if not exports or self.chance(0.3):
            a = self.pick(*(operand for operand in self._operands.values() if operand.kind in ("nd", "np")))
            self._assign(f"numpy.{self.pick('asarray', 'from_dlpack')}({a})", "numpy")
            return
        a = self.pick(*exports)
        if self.chance(0.2):
            self._assign(f"share(numpy.asarray({self._operand()}))")
            return
        self._change(f"{a}[{self.key(a)}] = {self.scalar(a)}", a)
        if self.chance(0.4):
            self._drop(a)
        if self._calls:
            self._assign(*self.pick(*self._calls))

    def _np_call(self):
        if self.chance(0.2) or not any(operand.kind == "np" for operand in self._operands.values()):
            self._assign(f"as_np({self._operand()})", "np")
        a = self._operand("np")
        self.pick(
            lambda: self._compute(self.pick(*calls.FOR_NP)(self, a), a, "np"),
            lambda: self._compute(self.pick(*calls.FOR_NP)(self, a), a, "np"),
            lambda: self._assign(calls.np_view(self, a), "np"),
            lambda: self._write(a),
            # nd's operators on strides that only np can make.
            lambda: self._assign(f"{self._expression(a._replace(source=f'as_nd({a})'))}.copy()"),
        )()

    def _sparse_call(self):
        if self.chance(0.15) or not any(operand.kind == "sparse" for operand in self._operands.values()):
            b = self._operand()
            shape = (math.prod(b.shape[:-1]), b.shape[-1])
            if self.chance(0.5):
                self._input(shape, b.dtype, "sparse")
            else:
                self._assign(f"nd.relu({b}).reshape({shape}).tostype({self.pick('csr', 'row_sparse')!r})", "sparse")
        a = self._operand("sparse")
        if a.ndim != 2:
            raise UnfitError
        if self.chance(0.3):
            self._sparse_write(a)
        elif self.chance(0.15):
            self._assign(f"{a}.tostype('default')")
        elif self.chance(0.1):
            self._differentiate(self.pick(*calls.FOR_SPARSE)(self, a), self.pick("", ", request='add'"), "sparse")
        else:
            self._compute(self.pick(*calls.FOR_SPARSE)(self, a), a, "sparse")

    def _sparse_write(self, a):
        b = self.like(a, kind=self.pick("sparse", "sparse", "nd"))
        a, b = self.pick((a, b), (a, b), (b, a))
        lines = [f"{a} += {b}", f"{a} *= {self.scalar(a)}", f"{a}[:] = {b}", f"{b}.copyto({a})"]
        if a.is_float and a.kind == "nd":
            lines += [f"nd.sgd_update({a}, {b}, lr=0.5, out={a})"] * 3
        self._change(self.pick(*lines), a)

    def _gradient(self):
        a = self._operand()
        for _ in range(self.pick(1, 1, 2, 3)):
            expression = calls.view(self, a) if self.chance(0.15) else self._expression(a)
            try:
                values = eval(expression, self.scope)
            except Exception as error:
                raise UnfitError from error
            a = Operand(expression, values.shape, values.dtype.name, "nd")
        if a.ndim > 1 and self.chance(0.1):
            self._differentiate(a.source, ", stype='row_sparse'", "sparse")
        else:
            self._differentiate(a.source, self.pick("", "", ", request='add'", ", spoils=True"))

    def _differentiate(self, expression, options, kind="nd"):
        names = sorted(set(NAME.findall(expression)))
        floats = [name for name in names if self._operands[name].is_float]
        wanted = self._random.sample(floats, self._random.randint(1, min(3, len(floats))))
        results = [self._name() for _ in range(1 + len(wanted))]
        arrays = ", ".join(f"{name}={name}" for name in names)
        line = f"{', '.join(results)} = gradients({expression!r}, dict({arrays}), {wanted}{options})"
        self._emit(line, results, kind, writes=wanted[:1] if "spoils" in options else ())

    def _threads(self):
        """Threads read one array at once. One may take a view of it, which replaces its buffer if that is opaque."""
        a = self._operand()
        expressions = [self._expression(a), self.pick(self._expression, lambda a: calls.view(self, a))(a)]
        results = [self._name() for _ in expressions]
        lines = [f"{name} = {source}; {name}.wait_to_read()" for name, source in zip(results, expressions, strict=True)]
        self._emit(f"on_threads({lines[0]!r}, {lines[1]!r})", results)
