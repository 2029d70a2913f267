"""Training on a corpus, and answering with the model."""

import datetime
import json
import multiprocessing
import os
import signal
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import moonfuse

CORPUS = moonfuse.home / "graphs/samples/sentences.txt"
FLOOD = "The <e1>flood</e1> was caused by heavy <e2>rain</e2>."
KEYS = "The <e1>keys</e1> were in a <e2>box</e2>."


def train(out, **flags):
    return moonfuse.train("acnn", CORPUS, out, define={"word": 8, "filters": 32}, **flags)


def command(*words, text=None):
    return subprocess.run(
        [os.environ["MOONFUSE"], *words], input=text, text=True, check=True, capture_output=True
    ).stdout


EPOCHS = train(Path("m"))
MODEL = moonfuse.load(Path("m"))


class Answers(unittest.TestCase):
    def test_they_are_those_of_the_command(self):
        expected = [json.loads(line) for line in command("predict", "m", text=f"{FLOOD}\n{KEYS}\n").splitlines()]
        self.assertEqual(MODEL.predict([FLOOD, KEYS]), expected)
        self.assertEqual(MODEL.predict(iter([{"text": FLOOD}, KEYS])), expected)
        self.assertEqual(expected[0]["relations"][0]["relation"], "Cause-Effect(e2,e1)")
        self.assertEqual(MODEL.score(CORPUS), json.loads(command("eval", "m", CORPUS, "--json")))

    def test_a_text_is_one_entry_whatever_it_holds(self):
        for odd in ("\n", "\r\n\n", "\u2028", "\tOther\n", '{"', "é雨😀"):
            text = f"{odd} The <e1>big\u2028flood</e1> was caused by heavy <e2>rain</e2>."
            (answer,) = MODEL.predict([text])
            start, end = answer["relations"][0]["tail_span"]
            self.assertEqual(text.replace("<e1>", "").replace("</e1>", "").replace("<e2>", "")[start:end], "rain")

    def test_a_dict_may_hold_numpys_values(self):
        entry = {"id": np.int64(7), "text": "The flood was caused by rain.", "head": "flood", "tail": "rain"}
        self.assertEqual(MODEL.predict([entry | {"seen": datetime.date(2020, 1, 2)}])[0]["id"], 7)

    def test_no_entries_have_no_answers(self):
        self.assertEqual(MODEL.predict([]), [])

    def test_flags_reach_the_model(self):
        self.assertEqual(moonfuse.load("m", threshold=1, threads=1).predict([KEYS])[0]["relations"], [])

    def test_a_bad_entry_keeps_the_others_answers(self):
        with self.assertRaisesRegex(moonfuse.EntryError, "2.*no </e2>") as caught:
            MODEL.predict([FLOOD, "<e1>a</e1> <e2>b", KEYS])
        self.assertEqual([sorted(each) == ["error"] for each in caught.exception.answers], [False, True, False])

    def test_what_is_no_list_of_entries_is_refused(self):
        for entries, cause in (
            (FLOOD, "not one str"),
            ({"text": FLOOD}, "not one dict"),
            ([FLOOD, None], "entry 2: it is None"),
            ([{"text": {FLOOD}}], "JSON has no set"),
            (["\ud800"], "surrogates"),
            (["no tags"], "entities"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(moonfuse.Error, cause):
                MODEL.predict(entries)
        self.assertRaisesRegex(moonfuse.Error, "absent", moonfuse.load, "absent")

    def test_threads_and_forks_share_a_model(self):
        expected, forking = MODEL.predict([FLOOD]), multiprocessing.get_context("fork")
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(MODEL.predict, [[FLOOD]] * 40)), [expected] * 40)
        with forking.Pool(2) as children:
            self.assertEqual(children.map(predict, [FLOOD] * 4), [expected] * 4)
            self.assertRaises(moonfuse.Error, children.map, predict, ["no tags"])


def predict(text):
    return MODEL.predict([text])


class Training(unittest.TestCase):
    def test_it_reports_each_epoch(self):
        self.assertEqual([epoch.number for epoch in EPOCHS], list(range(1, len(EPOCHS) + 1)))
        self.assertLess(EPOCHS[-1].loss, EPOCHS[0].loss)
        self.assertGreater(max(epoch.score for epoch in EPOCHS if epoch.is_best), 80)

    def test_it_overwrites_only_if_asked(self):
        train("twice", epochs=1)
        self.assertRaisesRegex(moonfuse.Error, "overwrite", train, "twice", epochs=1, overwrite=False)
        self.assertEqual(len(train("twice", epochs=2, overwrite=True)), 2)

    def test_an_exception_stops_it_where_it_can_resume(self):
        self.assertRaises(ZeroDivisionError, train, "raised", on_epoch=lambda epoch: 1 / (2 - epoch.number))
        self.assertEqual(train("raised", resume=True)[-1].loss, EPOCHS[-1].loss)

    def test_ctrl_c_stops_it_where_it_can_resume(self):
        def interrupt(epoch):
            if epoch.number == 1:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)  # for the main thread to ask

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        self.assertRaises(KeyboardInterrupt, train, "interrupted", on_epoch=interrupt)
        self.assertEqual(train("interrupted", resume=True)[-1].loss, EPOCHS[-1].loss)


unittest.main()
