-- A block in the style of MobileNetV2: it widens the channels, convolves each by itself, and narrows them again.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local NARROW, WIDE = 32, 128
local image = mf.input("image", { mf.count("batch", 16), 32, 32, NARROW })
local depthwise = nn.conv2d("depthwise", WIDE, 3, { padding = 1, groups = WIDE, bias = false })
local out = nn.linear("down", NARROW)(depthwise(nn.linear("up", WIDE)(image):relu()):tanh())

return mf.model { outputs = { out = out }, loss = out:square():mean() }
