"""Threads that cannot start, and callers that have to share the processors."""

import pytest

import mxlite as mx
from tests.processes import output_of

needs_onednn = pytest.mark.skipif("onednn" not in mx.available_backends(), reason="this build has no oneDNN")

PRELUDE = """
    import ctypes
    import pytest
    import mxlite as mx
    from mxlite import nd
    from tests.processes import cap_memory

    def work(backend, threads):
        mx.set_backend(backend)
        mx.set_num_threads(threads)
        x = nd.ones((1024, 512))
        assert (nd.FullyConnected(x, x, num_hidden=1024, no_bias=True).asnumpy() == 512).all()

    def leave_room_for_two_threads():
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(256 << 20))
        assert libc.pthread_setattr_default_np(attributes) == 0
        cap_memory(700 << 20)
"""
CAP = "leave_room_for_two_threads()"


def survives(code, **variables):
    # Each further arena of malloc would take 64 MiB of the room.
    return output_of(f"{PRELUDE}\n    {code}\n    print('done')", MALLOC_ARENA_MAX="1", **variables) == "done"


@pytest.mark.parametrize("variables", [{}, {"OMP_PROC_BIND": "true"}], ids=["our workers", "OpenMP's"])
def test_native_kernels_make_do_with_fewer(variables):
    assert survives(f"work('loops', 1); {CAP}; work('loops', 64); work('loops', 64)", **variables)


@needs_onednn
@pytest.mark.parametrize(("threads", "variables"), [(4, {}), (2, {"OMP_STACKSIZE": "1 G"})])
def test_onednn_raises_and_works_once_there_is_room(threads, variables):
    code = f"""work('onednn', 1); {CAP}
    with pytest.raises(MemoryError, match='oneDNN needs {threads} threads'):
        work('onednn', {threads})
    work('onednn', 1); work('loops', {threads})
    cap_memory(None); work('onednn', {threads})"""
    assert survives(code, **variables)


def test_callers_with_part_of_a_team_do_every_share():
    code = """from concurrent.futures import ThreadPoolExecutor
    list(ThreadPoolExecutor(4).map(work, ['loops'] * 12, [7] * 12))"""
    assert survives(code)
