"""Run GluonNLP's models, eager and hybridized, and save all results to the `.npz` file that the argument names."""

import sys
import tempfile
import zlib

import gluonnlp as nlp
import numpy as np
from mxnet import autograd, gluon, nd

WORDS = 30


def leaves(nested):
    return [leaf for part in nested for leaf in leaves(part)] if isinstance(nested, list | tuple) else [nested]


def tokens(*shape):
    return nd.array(np.random.RandomState(0).randint(4, WORDS, shape))


def prepared(net, args, hybrid, scale=0.3):
    """Give `net` weights that do not depend on the runtime's random stream."""
    net.initialize()
    net(*args)
    for path, param in net._collect_params_with_prefix().items():
        if param.grad_req != "null":
            param.set_data(nd.array(np.random.RandomState(zlib.crc32(path.encode())).normal(0, scale, param.shape)))
    net.hybridize(hybrid)
    return net


def before_and_after_training(net, args, hybrid, optimizer="sgd"):
    before = prepared(net, args, hybrid)(*args)
    params = [param for param in net.collect_params().values() if param.grad_req != "null"]
    trainer = gluon.Trainer(params, optimizer, {"learning_rate": 0.01}, update_on_kvstore=False)
    for _ in range(2):
        with autograd.record():
            loss = nd.add_n(*[(output**2).mean() for output in leaves(net(*args))])
        loss.backward()
        trainer.allreduce_grads()
        nlp.utils.clip_grad_global_norm(params, 1.0)
        trainer.update(1)
    return before, net(*args)


def new_bert():
    encoder = nlp.model.BERTEncoder(num_layers=2, units=16, hidden_size=32, max_length=20, num_heads=2)
    net = nlp.model.BERTModel(encoder, vocab_size=WORDS, token_type_vocab_size=2, units=16, embed_size=16)
    return net, (tokens(3, 7), tokens(3, 7) % 2, nd.array([7, 4, 5]), tokens(3, 2) % 4)


def bert(hybrid):
    return before_and_after_training(*new_bert(), hybrid, "bertadam")


def exported_bert(hybrid):
    net, args = new_bert()
    prepared(net, args, hybrid=True)(*args)
    with tempfile.TemporaryDirectory() as folder:
        net.export(f"{folder}/bert")
        names = [f"data{index}" for index in range(len(args))]
        return gluon.SymbolBlock.imports(f"{folder}/bert-symbol.json", names, f"{folder}/bert-0000.params")(*args)


def awd_lstm(hybrid):
    net = nlp.model.AWDRNN("lstm", WORDS, 8, 12, 2, True, 0, 0, 0, 0, 0)
    return before_and_after_training(net, (tokens(5, 3), net.begin_state(batch_size=3, func=nd.zeros)), hybrid)


def awd_lstm_with_dropout(hybrid):
    """Half of the recurrent weights are dropped while training, and so get no gradient."""
    net = nlp.model.train.AWDRNN("lstm", WORDS, 16, 24, 2, True, 0.4, 0.5, 0.2, 0.2, 0.1)
    args = tokens(5, 8), net.begin_state(batch_size=8, func=nd.zeros)
    predicted = prepared(net, args, hybrid)(*args)
    with autograd.record():
        loss = (net(*args)[0] ** 2).mean()
    loss.backward()
    for param in net.collect_params(".*h2h_weight").values():
        assert 0.4 < (param.grad().asnumpy() == 0).mean() < 0.6
    return predicted


class Decoder(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell, self.dense = (
            gluon.nn.Embedding(WORDS, 8),
            gluon.rnn.LSTMCell(8),
            gluon.nn.Dense(WORDS),
        )

    def hybrid_forward(self, F, words, states):
        output, states = self.cell(self.embedding(words), states)
        return F.log_softmax(self.dense(output)), states


def searcher(kind, hybrid, **options):
    decoder = Decoder()
    args = tokens(2), decoder.cell.begin_state(2)
    options |= {"beam_size": 3, "eos_id": 5, "scorer": nlp.model.BeamSearchScorer(0.6, 5), "max_length": 8}
    return kind(decoder=prepared(decoder, args, hybrid, scale=1), **options), args


def beam_search(hybrid):
    search, args = searcher(nlp.model.BeamSearchSampler, hybrid)
    return search(*args)


def beam_search_as_a_graph(hybrid):
    search, args = searcher(nlp.model.HybridBeamSearchSampler, hybrid, batch_size=2, vocab_size=WORDS)
    search.hybridize(hybrid and "mxlite" in sys.modules)  # MXNet cannot infer the dtypes of this graph.
    return search(*args)


results = {
    f"{work.__name__}-{'hybridized' if hybrid else 'eager'}-{index}": array.asnumpy()
    for work in (bert, exported_bert, awd_lstm, awd_lstm_with_dropout, beam_search, beam_search_as_a_graph)
    for hybrid in (False, True)
    for index, array in enumerate(leaves(work(hybrid)))
}
np.savez(sys.argv[1], **results)
