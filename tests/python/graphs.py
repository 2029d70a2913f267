"""Graphs that are stepped and run on arrays."""

import copy
import multiprocessing
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import moonfuse

Path("tagger.lua").write_text("""
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local option = mf.options { hidden = 4, rate = 0.1, falls = false, seed = 0, chatty = false }
if option.chatty then print("seed is " .. option.seed) end
local batch = mf.count "batch"
local tokens = mf.ragged("length", batch)
local logits = nn.linear("classify", 3)(nn.embedding("word", 6, option.hidden)(mf.indices("words", { batch, tokens })))
return mf.model {
  outputs = { logits = logits, best = logits:argmax(-1) },
  loss = nn.cross_entropy(logits, mf.indices("tags", { batch, tokens })),
  optimizer = mf.adam { rate = option.falls and option.rate * mf.schedule.linear {} or option.rate },
}
""")
WORDS, LENGTH = np.array([[1, 2, 3, 4], [5, 0, 0, 0]]), np.array([4, 2])
BATCH = {"words": WORDS, "length": LENGTH, "tags": WORDS % 3}
X = np.random.default_rng(0).normal(size=(5, 2))


def tagger(**options):
    return moonfuse.compile("tagger.lua", **options)


def mlp():
    return moonfuse.compile("mlp", inputs=2, hidden=3, classes=2)


def losses(graph, steps=20):
    return [graph.step(**BATCH) for _ in range(steps)]


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **settings):
        return self.array.__dlpack__(**settings)


class Results(unittest.TestCase):
    def test_a_ragged_graph_learns(self):
        graph = tagger()
        self.assertLess(losses(graph, 60)[-1], 0.01)
        outputs = graph.run(words=WORDS, length=LENGTH)
        self.assertEqual(outputs["best"].tolist(), [[1, 2, 0, 1], [2, 0, 0, 0]])
        self.assertEqual((outputs["best"].dtype, outputs["logits"].dtype), (np.int32, np.float32))
        self.assertEqual(outputs["logits"].shape, (2, 4, 3))
        self.assertFalse(outputs["logits"][1, 2:].any())

    def test_outputs_follow_the_weights_that_were_set(self):
        graph, random = mlp(), np.random.default_rng(1)
        w = {name: random.normal(size=value.shape) for name, value in graph.get_weights().items()}
        graph.set_weights(w)
        hidden = np.maximum(X @ w["hidden.weight"].T + w["hidden.bias"], 0)
        expected = hidden @ w["classify.weight"].T + w["classify.bias"]
        np.testing.assert_allclose(graph.run(x=X)["logits"], expected, atol=1e-5)

    def test_every_layout_and_type_of_array_gives_the_same(self):
        graph, x = mlp(), np.arange(10, dtype=np.float32).reshape(5, 2)
        unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(5, 2)
        typed = [x.astype(kind) for kind in ("f2", "f8", ">f4", "i1", ">i4", "u8")]
        for given in (*typed, unaligned, x.tolist(), OnlyDLPack(x), np.asfortranarray(x), x.repeat(2, 0)[::2]):
            np.testing.assert_array_equal(graph.run(x=given)["logits"], graph.run(x=x)["logits"])

    def test_int8_follows_the_weights_that_were_set_and_does_not_train(self):
        exact, rounded = moonfuse.compile("mlp", seed=1), moonfuse.compile("mlp", precision="int8")
        x = np.random.default_rng(2).normal(size=(9, 64))
        rounded.run(x=x)
        rounded.set_weights(exact.get_weights())
        difference = np.abs(rounded.run(x=x)["logits"] - exact.run(x=x)["logits"]).max()
        self.assertTrue(1e-5 < difference < 0.02, difference)
        self.assertRaisesRegex(moonfuse.ArgumentError, "compiled for inference", rounded.step, x=x, label=[0] * 9)

    def test_a_batch_may_be_empty(self):
        self.assertEqual(mlp().run(x=X[:0])["logits"].shape, (0, 2))

    def test_options_reach_the_graph_and_the_library(self):
        with self.assertLogs("moonfuse") as notes:
            graph = tagger(chatty=np.True_, hidden=np.int64(4), seed=5, define={"seed": 7})
        self.assertEqual(notes.records[0].getMessage(), "seed is 7")
        self.assertNotEqual(losses(graph, 1), losses(tagger(), 1))

    def test_a_schedule_needs_the_length_of_the_run(self):
        graph = tagger(falls=True, total_steps=2)
        losses(graph, 2)
        self.assertRaisesRegex(moonfuse.ArgumentError, "has a schedule", losses, graph, 1)


class BadInput(unittest.TestCase):
    def test_a_bad_array_names_its_cause_and_changes_nothing(self):
        graph = tagger()
        for words, cause in (
            (WORDS / 2, "should be"),
            (WORDS[0], "should be"),
            (WORDS[:1], 'along "batch"'),
            (WORDS[:, :3], "has room for 3"),
            (WORDS + 5, "words"),
            (WORDS + 2**32, "does not fit in 32 bits"),
            (WORDS.astype(complex), "complex128"),
            (WORDS.astype(str), "its type is <U"),
            (np.ma.masked_equal(WORDS, 0), "masked"),
            (np.zeros((1,) * 9), "9 axes"),
            (None, "its type is object"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(moonfuse.ArgumentError, cause):
                graph.step(**BATCH | {"words": words})
        self.assertRaisesRegex(ValueError, 'no input "self"', lambda: graph.step(**BATCH, **{"self": 1}))
        self.assertRaisesRegex(ValueError, "tags", graph.step, words=WORDS, length=LENGTH)
        self.assertEqual(losses(graph), losses(tagger()))

    def test_a_bad_graph_or_option_is_an_exception(self):
        self.assertRaisesRegex(moonfuse.Error, "absent.lua", moonfuse.compile, "absent.lua")
        self.assertRaisesRegex(moonfuse.ArgumentError, "NUL", moonfuse.compile, "tagger.lua\0")
        self.assertRaisesRegex(moonfuse.ArgumentError, "depth", tagger, depth=3)
        self.assertRaisesRegex(moonfuse.ArgumentError, "hidden takes a number", tagger, hidden=[1])
        self.assertRaisesRegex(moonfuse.ArgumentError, "threads", tagger, threads=0)

    def test_a_closed_graph_refuses(self):
        with tagger() as graph:
            self.assertRaisesRegex(TypeError, "cannot be copied", copy.deepcopy, graph)
        graph.close()
        self.assertRaisesRegex(moonfuse.ArgumentError, "the graph is closed", losses, graph)


class ThreadsAndForks(unittest.TestCase):
    def test_threads_have_their_own_graphs_or_share_one(self):
        expected, shared = losses(tagger(), 80), tagger()
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(lambda _: losses(tagger(), 80), range(4))), [expected] * 4)
            self.assertCountEqual(sum(pool.map(losses, [shared] * 4), []), expected)

    def test_a_step_releases_the_gil(self):
        graph, steps, has_ended = tagger(), [], threading.Event()
        batch = {name: array.astype(np.int32) for name, array in BATCH.items()}  # which NumPy need not touch

        def step_until_seen():
            while len(steps) < 100_000 and not has_ended.is_set():
                steps.append(graph.step(**batch))

        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)  # so that no thread is made to give way
        worker = threading.Thread(target=step_until_seen)
        worker.start()
        has_ended.set()
        worker.join()
        self.assertLess(len(steps), 100_000)

    def test_closing_during_a_step_waits_for_it(self):
        for _ in range(5):
            graph = tagger()
            with ThreadPoolExecutor(2) as pool, graph:
                endless = [pool.submit(losses, graph, 10**9) for _ in range(2)]
                losses(graph)
            for each in endless:
                self.assertRegex(str(each.exception()), "is closed")

    def test_a_child_of_fork_goes_on_from_its_parent(self):
        graph, forking = tagger(threads=2), multiprocessing.get_context("fork")
        losses(graph)
        results = forking.SimpleQueue()
        child = forking.Process(target=lambda: results.put((losses(graph), losses(tagger()))))
        child.start()
        child.join()
        self.assertEqual(child.exitcode, 0)
        self.assertEqual(results.get(), (losses(graph), losses(tagger())))


unittest.main()
