"""State between calls, and the choice of a language model's token. Both need arrays of the test's own."""

import unittest
from pathlib import Path

import numpy as np

import moonfuse

Path("totals.lua").write_text("""
local mf = require "moonfuse"
local batch = mf.count "batch"
local stream, totals = mf.indices("stream", { batch }), mf.cache("totals", { 3, 2 })
local total = totals:gather(0, stream) + mf.input("x", { batch, 2 })
totals:write_rows(mf.indices("to", { batch }), total)
return mf.model { outputs = { total = total } }
""")
Path("draw.lua").write_text("""
local mf = require "moonfuse"
local batch = mf.count "batch"
local logits = mf.input("logits", { batch, mf.ragged("asked", batch), 5 })
return mf.model { outputs = { drawn = require "moonfuse.decoders.sampling"(logits) } }
""")


def add(graph, streams, x, to=None):
    outputs = graph.run(stream=streams, to=streams if to is None else to, x=x)
    assert list(outputs) == ["total"]
    return outputs["total"].tolist()


class Caches(unittest.TestCase):
    def test_rows_last_between_calls_of_one_graph(self):
        graph, other = moonfuse.compile("totals.lua"), moonfuse.compile("totals.lua")
        self.assertEqual(add(graph, [0, 2], [[1, 2], [3, 4]]), [[1, 2], [3, 4]])
        self.assertEqual(add(graph, [2, 1, 2], [[1, 1], [5, 5], [9, 9]]), [[4, 5], [5, 5], [12, 13]])
        self.assertEqual(add(graph, [0, 1, 2], np.zeros((3, 2))), [[1, 2], [5, 5], [12, 13]])
        self.assertEqual(add(other, [2], [[0, 0]]), [[0, 0]])

    def test_a_failed_step_keeps_them(self):
        Path("learns.lua").write_text(
            Path("totals.lua").read_text().replace("} }\n", '}, loss = (total * mf.parameter("w", { 2 })):sum() }\n')
        )
        graph = moonfuse.compile("learns.lua")
        add(graph, [0], [[1, 2]])
        self.assertRaisesRegex(moonfuse.ArgumentError, "no input", graph.step, wrong=[1])
        self.assertEqual(add(graph, [0], [[0, 0]]), [[1, 2]])

    def test_a_row_past_the_capacity_is_refused_and_nothing_is_written(self):
        graph = moonfuse.compile("totals.lua")
        for row in (3, -1):
            with self.assertRaisesRegex(moonfuse.Error, f'row {row} is written to the cache "totals", which has 3'):
                add(graph, [0, 1], np.ones((2, 2)), to=[0, row])
        self.assertEqual(add(graph, [0], [[0, 0]]), [[0, 0]])


class Draws(unittest.TestCase):
    def test_each_token_gets_its_share_of_the_draws(self):
        graph, count, chances = moonfuse.compile("draw.lua"), 1000, np.array([0.1, 0.4, 0.05, 0.3, 0.15])
        for temperature, top_k, top_p, weights in (
            (1, 0, 1, chances),
            (0.5, 0, 1, chances**2),
            (1, 2, 1, [0, 0.4, 0, 0.3, 0]),
            (1, 0, 0.8, [0, 0.4, 0, 0.3, 0.15]),
            (1, 3, 0.8, [0, 0.4, 0, 0.3, 0]),
            (1, 99, 1e-9, [0, 1, 0, 0, 0]),
        ):
            settings = {"temperature": [temperature], "top_k": [top_k], "top_p": [top_p]}
            uniform = np.arange(count)[None] / count
            drawn = graph.run(logits=np.log(chances)[None, None], asked=[1], uniform=uniform, draws=[count], **settings)
            shares = np.bincount(drawn["drawn"][0], minlength=5) / count
            np.testing.assert_allclose(shares, weights / np.sum(weights), atol=1.5 / count)


unittest.main()
