"""The base of operators whose other inputs are weights, with shapes that follow from the data's."""

from mxlite._ops.checks import check_floating, check_same_dtype, check_shape
from mxlite._runtime import Operator, Shape, Spec
from mxlite.errors import InvalidTypeError


class Layer(Operator):
    """An operator whose first input is `data`, and whose others are parameters."""

    def parameters(self, data: Spec) -> dict[str, Shape]:
        """Validate `data` and the attributes, and return the shape of each parameter that they call for."""
        raise NotImplementedError

    def reason(self, data: Spec) -> str:
        """Say what the parameters' shapes follow from, for an error message."""
        raise NotImplementedError

    def check_shapes(self, data: Spec, *given: Spec | None) -> dict[str, Spec]:
        """Return the parameters by name, if they are just those that `parameters` calls for."""
        expected = self.parameters(data)
        found = {name: spec for name, spec in zip(self.input_names()[1:], given, strict=True) if spec is not None}
        for name in found.keys() - expected.keys():
            raise InvalidTypeError(f"{name} was given but would be unused: {self.reason(data)}")
        for name, shape in expected.items():
            if name not in found:
                raise InvalidTypeError(f"{name} is missing, expected an array of shape {shape}: {self.reason(data)}")
            check_shape(name, found[name], shape, self.reason(data))
        return found

    def check_parameters(self, data: Spec, *given: Spec | None) -> None:
        """Check the shapes, and that all inputs have one floating-point dtype."""
        check_floating(data)
        check_same_dtype({"data": data, **self.check_shapes(data, *given)})
