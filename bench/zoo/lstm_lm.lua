-- One recurrent layer of the medium language model of Zaremba, Sutskever and Vinyals (2014).
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local WIDTH = 650
local batch = mf.count("batch", 20)
local tokens = mf.ragged("length", batch, 35)
local out = nn.lstm("rnn", WIDTH)(mf.input("x", { batch, tokens, WIDTH }))

return mf.model { outputs = { out = out }, loss = out:square():mean() }
