-- Two layers around a batch norm, for load_time_test.c.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local x = mf.input("x", { mf.count("batch", mf.options({ rows = 256 }).rows), 128 })
local scale = mf.parameter("gain", { 256 }, 2) / (mf.parameter("variance", { 256 }, 4) + 1e-5):sqrt()
local hidden = (nn.linear("first", 256)(x) * scale):relu()
local y = nn.linear("second", 128)(hidden)
return mf.model { outputs = { y = y }, loss = y:square():mean(), optimizer = mf.sgd() }
