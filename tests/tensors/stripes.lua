-- Its outputs are noisy images of 8 by 6, for graphs/resnet.lua. Class 0 has stripes across, and class 1 stripes down.
local mf = require "moonfuse"

local IMAGES = mf.options({ images = 80 }).images
local label = mf.iota(IMAGES) % 2
local across, down = (mf.iota(8) % 2):reshape(8, 1, 1), (mf.iota(6) % 2):reshape(6, 1)
local noise = mf.parameter("noise", { IMAGES, 8, 6, 1 }, mf.uniform(0, 150))
local stripes = mf.where(label:reshape(-1, 1, 1, 1), down, across)

return mf.model { outputs = { image = 100 * stripes + noise, label = label } }
