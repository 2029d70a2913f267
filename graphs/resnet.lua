-- A residual network for small images (He, Zhang, Ren and Sun, 2016), of 6 * blocks + 2 layers. See docs/examples.md.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local text = require "moonfuse.text"

local option = mf.options {
  height = 28,
  width = 28,
  channels = 1,
  classes = 10,
  filters = 16, -- of the first stage; each of the next two halves the image and doubles them
  blocks = 1, -- in each stage
  flip = true, -- whether training mirrors half of the images
  rate = 0.2,
  weight_decay = 5e-4,
  smoothing = 0.1,
  recipe = {
    small = { height = 8, width = 6, filters = 2, classes = 2 }, -- for `moonfuse check`
  },
}
local batch = mf.count("batch", 64)
local image = mf.input("image", { batch, option.height, option.width, option.channels })
local label = mf.indices("label", { batch })

local function convolve(name, filters, size, stride, x)
  local conv = nn.conv2d(name .. ".conv", filters, size, { stride = stride, padding = (size - 1) / 2, bias = false })
  return nn.batch_norm(name .. ".bn")(conv(x))
end

local function block(name, filters, stride, x)
  local branch = convolve(name .. ".b", filters, 3, 1, convolve(name .. ".a", filters, 3, stride, x):relu())
  return (branch + (stride == 1 and x or convolve(name .. ".skip", filters, 1, stride, x))):relu()
end

if option.flip then
  image = mf.if_training(mf.where(mf.random({ batch, 1, 1, 1 }):lt(0.5), image:flip(2), image), image)
end
local x = convolve("stem", option.filters, 3, 1, image / 255):relu()
for stage, growth in ipairs { 1, 2, 4 } do
  for number = 1, option.blocks do
    local stride = stage > 1 and number == 1 and 2 or 1
    x = block(("stage%d.%d"):format(stage, number), growth * option.filters, stride, x)
  end
end
local logits = nn.linear("classify", option.classes)(x:mean { 1, 2 })

-- More channels than RGBA has, and than the image has rows, are most likely a width.
local function image_sizes(shape, file)
  if not shape then
    return {}
  end
  local has = ("its images are [%s], and should be [images, height, width, channels]"):format(table.concat(shape, ", "))
  if #shape ~= 4 then
    text.fail(file, has .. (#shape == 3 and "; add the last axis with image[..., None]" or ""))
  elseif shape[4] > math.max(shape[2], 4) and shape[4] ~= option.channels then
    local advice = "; move the channels with image.permute(0, 2, 3, 1), or if they are last give -D channels="
    text.fail(file, has .. advice .. shape[4])
  end
  return { height = shape[2], width = shape[3], channels = shape[4] }
end

return mf.model {
  outputs = { class = logits:argmax(-1), logits = logits },
  loss = nn.cross_entropy(logits, label, { label_smoothing = option.smoothing }),
  metrics = { accuracy = mf.metric.accuracy(logits, label) },
  best = { highest = "accuracy" },
  optimizer = mf.sgd {
    rate = option.rate * mf.schedule.linear { warmup = 0.2 }, -- one cycle, up and then down to 0
    momentum = 0.9,
    nesterov = true,
    weight_decay = option.weight_decay,
  },
  sizes = function(shapes, file, largest)
    local sizes = image_sizes(shapes.image or shapes.train_image, file)
    sizes.classes = 1 + math.max(largest.label or largest.train_label or 1, 1)
    return sizes
  end,
  epochs = 8,
  batch = 64,
}
