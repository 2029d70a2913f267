-- The critic of a Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017), which needs second derivatives.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options { inputs = 784, hidden = 512 }
local batch = mf.count("batch", 128)
local real, fake = mf.input("real", { batch, option.inputs }), mf.input("fake", { batch, option.inputs })
local mix = mf.input("mix", { batch, 1 })
local one, two, out = nn.linear("one", option.hidden), nn.linear("two", option.hidden), nn.linear("out", 1)

local function critic(x)
  return out(two(one(x):tanh()):tanh())
end

local between = mix * real + (1 - mix) * fake
local slope = mf.grad(critic(between):sum(), between)
local penalty = (slope:norm(-1) - 1):square():mean()
local score = critic(real)

return mf.model { outputs = { score = score }, loss = critic(fake):mean() - score:mean() + 10 * penalty }
