"""What GluonNLP and Sockeye lean on. `make libraries` runs the libraries themselves."""

from tests.alias.test_libraries_needs import under_alias


def test_the_states_of_a_trainers_updater_leave_the_counting_to_the_caller(tmp_path):
    code = f"""
        def trained(steps, weight, states=None):
            param = mx.gluon.Parameter("w", shape=2)
            param.initialize(mx.init.Constant(weight))
            trainer = mx.gluon.Trainer([param], "adam", dict(learning_rate=0.3))
            if states:
                trainer.load_states(states)
                trainer.optimizer.begin_num_update = trainer.optimizer.num_update = 2
            for _ in range(steps):
                with mx.autograd.record():
                    loss = param.data() ** 2
                loss.backward()
                trainer.step(1)
            return trainer, param.data()

        trainer, halfway = trained(2, 1)
        assert trainer._kv_initialized and not trainer._params_to_init and not trainer._update_on_kvstore
        trainer._amp_loss_scaler._loss_scale = 65536
        assert trainer._amp_loss_scaler._loss_scale == 1
        with open(path := {str(tmp_path / "states")!r}, "wb") as file:
            file.write(trainer._updaters[0].get_states(dump_optimizer=False))
        resumed, (later, whole) = trained(2, halfway, path)[1], trained(4, 1)
        later.load_states(path)
        print(resumed.asnumpy().tolist() == whole.asnumpy().tolist(), later.optimizer.num_update)
    """
    assert under_alias(code) == "True 4"


def test_a_parameter_can_take_over_from_another():
    code = """
        class Doubled(mx.gluon.Parameter):
            def __init__(self, other):
                super().__init__(other.name, shape=other._shape)
                for name in "_var", "_data", "_grad", "_ctx_list", "_ctx_map", "_trainer":
                    setattr(self, name, getattr(other, name))

            def data(self, ctx=None):
                return 2 * self._check_and_get(self._data, ctx)

        net = mx.gluon.nn.Dense(1, in_units=3, use_bias=False)
        net.initialize("ones")
        net._reg_params["weight"] = Doubled(net.weight)
        print(net(mx.nd.ones((1, 3))).asscalar())
    """
    assert under_alias(code) == "6.0"


def test_numpy_1_is_lent_only_to_the_modules_that_need_it(tmp_path):
    source = "import numpy as np\nsave = lambda *args: np.save(*args)\nnumbers = lambda x: (int(x), float(x))"
    (tmp_path / "sockeye").mkdir()
    for name in "data_io", "inference", "other":
        (tmp_path / "sockeye" / f"{name}.py").write_text(source)
    code = f"""
        import os, sys, numpy as np
        os.chdir({str(tmp_path)!r})
        sys.path.insert(0, os.getcwd())
        from sockeye import data_io, inference, other

        for rows in [np.arange(2), np.arange(3)], [np.ones((2, 1)), np.ones((2, 3))], [np.ones(2)] * 2:
            data_io.save("rows", rows)
            loaded = np.load("rows.npy", allow_pickle=True)
            assert [row.tolist() for row in loaded] == [row.tolist() for row in rows]
        assert loaded.dtype == float
        assert inference.numbers(np.array([2.5])) == (2, 2.5) and inference.numbers("3") == (3, 3.0)
        pytest.raises(TypeError, inference.numbers, np.ones(2))
        pytest.raises(ValueError, other.save, "rows", [np.arange(2), np.arange(3)])
        assert np.lib.arraysetops.union1d([2], [1]).tolist() == [1, 2]
        print(other.np is np, "float" in vars(other))
    """
    assert under_alias(code) == "True False"
