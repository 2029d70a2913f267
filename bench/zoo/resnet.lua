-- The ResNet for CIFAR-10 (He, Zhang, Ren and Sun, 2016), of 6 * blocks + 2 layers.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options { width = 16, blocks = 1, classes = 10, pool = false }
local batch = mf.count("batch", 32)

local function convolve(name, filters, size, stride, x)
  local conv = nn.conv2d(name .. ".conv", filters, size, { stride = stride, padding = (size - 1) / 2, bias = false })
  return nn.batch_norm(name .. ".bn")(conv(x))
end

local function block(name, filters, x)
  local stride = filters == x:size(-1) and 1 or 2
  local branch = convolve(name .. ".b", filters, 3, 1, convolve(name .. ".a", filters, 3, stride, x):relu())
  return (branch + (stride == 1 and x or convolve(name .. ".skip", filters, 1, stride, x))):relu()
end

local x = convolve("stem", option.width, 3, 1, mf.input("image", { batch, 32, 32, 3 })):relu()
if option.pool then
  x = nn.max_pool2d(x, 3, { stride = 2, padding = 1 })
end
for stage, growth in ipairs { 1, 2, 4 } do
  for number = (stage - 1) * option.blocks, stage * option.blocks - 1 do
    x = block("blocks." .. number, growth * option.width, x)
  end
end
local logits = nn.linear("classify", option.classes)(x:mean { 1, 2 })

return mf.model { outputs = { logits = logits }, loss = nn.cross_entropy(logits, mf.indices("label", { batch })) }
