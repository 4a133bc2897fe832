"""Writing a program whose arrays are large enough for its calls to wait, and which seldom reads them."""

import contextlib
import math

import mxlite as mx
from tests.fuzz.programs import calls, phrases
from tests.fuzz.programs.writer import FAMILY, NAME, Operand, UnfitError, Writer

# Square ones, so that a mistaken axis is no error; long rows and short ones; images; stacks of queries.
_SHAPES = [(72, 72), (100, 96), (5003,), (3, 2100), (1500, 3), (18, 18, 18), (4, 64, 64), (2, 2, 64, 64)]
_SHAPES += [(1, 32, 16, 16), (2, 24, 14, 14), (1, 45, 20, 20), (1, 64, 8, 8), (2, 16, 12, 15)]
_WIDE = [(300, 280), (2, 24, 40, 40)]  # For several threads.
LONG = range(94, 100)  # The members of each family that make far more calls than may wait.

_BACKENDS = [name for name in mx.available_backends() if name != "numpy"]


class RegionWriter(Writer):
    """A program keeps to one `dialect`, and borrows layers and moves from nd."""

    def write(self):
        self._shapes = _SHAPES if self.chance(0.93) else _WIDE
        shape, self.dialect = self.pick(*self._shapes), self.pick("nd", "np")
        dtype = self.pick(*["float32"] * 12, "float64", "float64", "float16", "int32")
        if self._seed % 2:  # It is much the program before, so its regions are refitted to other extents.
            growth = self._seed // 2 % 5
            shape = tuple(extent + (extent > 4) * (growth + axis) for axis, extent in enumerate(shape, 1))
        self._room = 4 * math.prod(shape) + 2000
        self._emit(f"use(backend={self.pick(*_BACKENDS)!r}, threads={self.pick(1, 2, 3, 8, 64)})")
        self._random.seed(self._seed // 2)
        self.is_coarse, self._holding = self.chance(0.1), self.pick(0, 0.3, 0.3, 1)
        self._first = self._input(shape, dtype, self.dialect)
        if self._first.is_float and self.chance(0.15):
            self._plant_special_values(self._first)
        if is_long := self._shapes is _SHAPES and self._seed % FAMILY in LONG:
            statements = [self._short_phrase] * 50 + [self._forget] * self.pick(1, 30)
            statements += [self._phrase] * self.pick(1, 8) + [self._update] * self.pick(0, 0, 2)
        else:
            statements = [self._phrase] * 8 + [self._update] * 3 + [self._forget, self._overlap] * 2
            statements += [self._look, self._other_write, self._read, self._again, self._backward, self._optimize]
        goal = self._random.randint(120, 200) if is_long else self._random.randint(6, 24)
        for _ in range(4 * goal):
            if len(self.lines) < goal:
                self.stencil_axes = self.pick(1, 2, 4)
                with contextlib.suppress(UnfitError, IndexError, ValueError):
                    self.pick(*statements)()
        return self

    # For phrases

    def step(self, expression):
        """Return the result of a call, as a name or as a part of a longer expression."""
        try:
            values = eval(expression, self.scope)
        except Exception as error:
            raise UnfitError from error
        if not values.ndim or values.size > self._room:
            raise UnfitError
        a = Operand(f"({expression})", values.shape, values.dtype.name, self.dialect)
        return self.hold(a) if self.chance(self._holding) else a

    def hold(self, a):
        return a if NAME.fullmatch(a.source) else self._assign(a.source, self.dialect)

    def unpack(self, expression, count):
        names = [self._name() for _ in range(count)]
        self._emit(f"{', '.join(names)} = {expression}", names, self.dialect)
        return [self._operands[name] for name in names]

    def through_nd(self, write, a):
        """Apply one of `calls`. NumPy orders its results' memory in its own way, so np must not hold a view of them."""
        if self.dialect == "nd":
            return self.step(write(self, a))
        expression = write(self, a._replace(source=f"as_nd({a})"))
        return self.step(f"as_np({expression}){'.copy()' * ('.reshape(' in expression)}")

    # Statements

    def _perhaps_elsewhere(self, line):
        return f"on_threads({line!r})" if self.chance(0.01) else line

    def _recent(self):
        """Mostly one that may still wait, and is large."""
        found = [a for a in self._operands.values() if a.kind == self.dialect and a.dtype != "bool"]
        found = [a for a in found if a.dtype == self._first.dtype or self.chance(0.3)]
        found = [a for a in found if math.prod(a.shape) > 4096 or self.chance(0.1)]
        return self.pick(found[-1], self.pick(*found[-4:]), self.pick(*found))

    def _plant_special_values(self, a):
        self.allows_special_values = True
        for _ in range(self.pick(1, 2, 3)):
            place = ", ".join(str(self._random.randrange(extent)) for extent in a.shape)
            self._change(f"{a}[{place}] = {self.pick('numpy.nan', 'numpy.inf', '-numpy.inf')}", a)

    def _phrase(self, choices=None):
        a, before = self._recent(), set(self._operands)
        result = self.hold(
            self.pick(*choices or phrases.ANY + phrases.FOR_FLOATS.get(a.ndim, []) * a.is_float)(self, a)
        )
        if self.chance(0.5):
            for name in [name for name in self._operands if name not in before and name != result.source]:
                self._drop(self._operands[name])

    def _short_phrase(self):
        self._phrase([phrases.pointwise])

    def _again(self):
        """Repeat some lines under the same names, as a loop does. Their regions then know what was read."""
        lines = [line for line in self.lines[-self.pick(2, 4, 8) :] if " = " in line and "gradients" not in line]
        self._read()
        for line in lines:
            if NAME.fullmatch(name := line.partition(" = ")[0]) and name in self._operands:
                self._emit(line, writes=[name])

    def _forget(self):
        if (a := self._recent()) != self._first:
            self._drop(a)

    def _read(self):
        self._emit(f"as_nd({self._recent()}).wait_to_read()")

    def _look(self):
        a = self._recent()
        self._assign((calls.view if self.dialect == "nd" else calls.np_view)(self, a), self.dialect)

    def _other_write(self):
        self._write(self._recent())

    def _update(self):
        """Write an expression into an array that it may read, and which may itself be waiting."""
        a = self._recent()
        target = self.pick(a, a, self.like(a, kind=self.dialect))
        value = self.pick(*phrases.ANY, *phrases.FOR_FLOATS.get(a.ndim, [])[:4] * a.is_float)(self, a)
        if value.dtype != target.dtype:
            raise UnfitError
        add = "np.add" if self.dialect == "np" else "nd.broadcast_add"
        forms = [f"{target} {self.pick(*'+-*')}= {value}", f"{target}[:] = {value}"]
        self._change(self.pick(*forms, forms[0], f"{add}({value}, {a}, out={target})"), target)

    def _overlap(self):
        a = self._recent()
        if self.chance(0.7) or a.ndim < 2:
            value = phrases.stencil(self, a)
            self._change(f"{a}[{phrases.window(self, a, 2)}] {self.pick('=', '+=', '-=')} {value}", a)
            return
        vector = self.like(a, a.shape[-1:], self.dialect)
        fold = f"{self.dialect}.{self.pick('sum', 'max')}({a} * {vector}, axis=-1"
        self._change(self.pick(f"{fold}, out={vector})", f"{vector} += {fold})"), vector)

    def _backward(self):
        a = self._recent()
        if self.dialect == "np" or not a.is_float or self.allows_special_values:
            raise UnfitError
        holding, self._holding = self._holding, 0
        try:
            self._differentiate(self.pick(phrases.pointwise, phrases.norm, phrases.softmax)(self, a).source, "")
        finally:
            self._holding = holding

    def _optimize(self):
        weight = self._recent()
        gradient, mean, variance = (self.like(weight, kind=self.dialect) for _ in range(3))
        if not weight.is_float:
            raise UnfitError
        self._change(f"{mean}[:] = 0.9 * {mean} + 0.1 * {gradient}", mean)
        self._change(f"{variance} *= 0.5; {variance} += 0.5 * {gradient} * {gradient}", variance)
        self._change(f"{weight} -= 0.1 * {mean} / ({self.dialect}.sqrt({self.dialect}.abs({variance})) + 1)", weight)
