"""No two C++ headers define one name. The linker would merge what each instantiates, and say nothing."""

import re
from collections import Counter

from tests.processes import ROOT


def types_of(text):
    namespace = re.search(r"^namespace ([\w:]+) \{", text, re.MULTILINE)
    names = re.findall(r"^(?:struct|class|enum(?: class)?) (\w+)(?: final)?(?: :[^;{]*)? \{", text, re.MULTILINE)
    return {f"{namespace[1]}::{name}" for name in names}


def test_no_type_is_defined_twice():
    headers = [*ROOT.glob("include/**/*.h"), *ROOT.glob("kernels/**/*.h")]
    counts = Counter(name for header in headers for name in types_of(header.read_text("utf-8")))
    assert "mxlite::Kernel" in counts
    assert [name for name, count in counts.items() if count > 1] == []
