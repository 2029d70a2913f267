local mf = require "moonfuse"

local option = mf.options { rate = 0.001 }
local batch = mf.count "batch"
local one = mf.state("parts", { 3 }, mf.iota(3) * 2 - 1):sum() / 3 -- if the code knows how the state starts
local guess = mf.input("x", { batch }) * one * mf.parameter("slope", { 1 }) * require "scale"
local miss = guess - mf.input("y", { batch })

return mf.model { outputs = { guess = guess }, loss = (miss * miss):mean(), optimizer = mf.sgd { rate = option.rate } }
