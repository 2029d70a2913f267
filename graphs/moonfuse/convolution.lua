-- Convolutions and pooling, over windows of the axes before the channels, which are last.
local affine = require "moonfuse.affine"
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local products = require "moonfuse.products"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"
local windows = require "moonfuse.windows"

---One number for every axis, or one for each.
---@alias mf.PerAxis integer|integer[]

---@class mf.ConvolutionSettings: mf.LayerSettings
---@field padding? mf.PerAxis|"same"|"valid"|"causal"
---@field stride? mf.PerAxis
---@field dilation? mf.PerAxis
---@field groups? integer

---@class mf.PoolSettings
---@field stride? mf.PerAxis the size, unless given
---@field padding? mf.PerAxis

local convolution = {}

local function for_each_axis(what, name, value, rank)
  if type(value) == "table" and #value ~= rank then
    check.fail("%s: %s must be one number, or a list of %d, and not of %d", what, name, rank, #value)
  end
  return type(value) == "table" and value or { value, rank > 1 and value or nil }
end

local function zeros_round(padding, reach)
  if padding == "same" or padding == "causal" then
    local before = padding == "same" and math.floor(reach / 2) or reach
    return before, nil
  end
  return padding == "valid" and 0 or padding, padding == "valid" and 0 or padding
end

---For each axis, the size of its window and the mf.WindowSettings.
local function slides_of(what, rank, size, settings)
  local sizes, strides = for_each_axis(what, "size", size, rank), for_each_axis(what, "stride", settings.stride, rank)
  local paddings = for_each_axis(what, "padding", settings.padding, rank)
  local dilations, slides = for_each_axis(what, "dilation", settings.dilation or 1, rank), {}
  for n = 1, rank do
    local before, after = zeros_round(paddings[n], (sizes[n] - 1) * dilations[n])
    slides[n] = { size = sizes[n], stride = strides[n], dilation = dilations[n], before = before, after = after }
  end
  return slides
end

---x[..., positions..., channels...] gives [..., positions..., taps..., channels...], where each patch is a few
---runs of memory.
local function patches(what, x, slides, channel_axes)
  local first = x:dim() - channel_axes - #slides
  if first < 0 then
    check.fail("%s: it takes %d axes of positions and then the channels, not %s", what, #slides, x)
  end
  for n, slide in ipairs(slides) do
    slide.place = -1 - channel_axes
    x = windows.slide(what, x, first + n - 1, slide.size, slide)
  end
  return x
end

---A top-level count where the positions start is nearly always the batch of an input that lacks its channels.
local function check_positions(what, x, rank)
  local first = x.shape[x:dim() - rank]
  if tensor.is_count(first) and not first.parent then
    check.fail(
      "%s: the windows of %s would mix the rows of the count %s; for one channel add its axis with unsqueeze(-1), "
        .. "and for positions that vary in number use mf.ragged",
      what,
      x,
      first
    )
  end
end

local function split_axis(x, at, groups)
  local shape = x.shape
  table.insert(shape, at + 1, groups)
  shape[at + 2] = math.floor(shape[at + 2] / groups)
  return x:reshape(shape)
end

local function convolve(what, x, weight, slides)
  local order = #slides == 1 and { 0, 2, 1 } or { 0, 2, 3, 1 }
  local flat = patches(what, x, slides, 1):flatten(-1 - #slides, -1)
  return products.contract(what, "...i,oi->...o", { flat, weight:permute(order):flatten(1, -1) })
end

local function convolve_groups(what, x, weight, slides, groups)
  local taps = ("ij"):sub(1, #slides)
  if groups == x:size(-1) and groups == weight:size(0) then -- depthwise, so lanes can run along the channels
    return products.contract(
      what,
      ("...%sc,c%s->...c"):format(taps, taps),
      { patches(what, x, slides, 1), weight:squeeze(1) }
    )
  end
  local operands = { patches(what, split_axis(x, x:dim() - 1, groups), slides, 2), split_axis(weight, 0, groups) }
  return products.contract(what, ("...%sgc,goc%s->...go"):format(taps, taps), operands):flatten(-2, -1)
end

local POSITIVES = is.one_or_more(is.positive, "a whole number, 1 or more, or one for each axis")
local WIDTHS = is.one_or_more(is.width, "a whole number, 0 or more, or one for each axis")
local NAMED_PADDING = is.one_of("same", "valid", "causal")
local PADDING = is.kind('"same", "valid", "causal", ' .. WIDTHS.wanted, function(value, what)
  return (type(value) == "string" and NAMED_PADDING or WIDTHS).accept(value, what)
end, { is_list = true, refuses_false = true })

---@return fun(name: string, outputs: integer, size: mf.PerAxis, settings?: mf.ConvolutionSettings): mf.Layer
local function define_convolution(what, rank, usual_padding)
  local own =
    { PADDING("padding", usual_padding), POSITIVES("stride", 1), POSITIVES("dilation", 1), is.positive("groups", 1) }
  local row = {
    is.string "name",
    is.width "outputs",
    POSITIVES "size|kernel_size",
    settings = signature.join(affine.SETTINGS, own),
    conflict = affine.conflict,
  }
  return signature.define(what, row, function(name, outputs, size, settings)
    local slides, groups = slides_of(what, rank, size, settings), settings.groups
    if outputs % groups ~= 0 then
      check.fail("%s: %d groups do not divide %d outputs", what, groups, outputs)
    end
    local shape, taps = { outputs, "inputs_per_group" }, 1
    for n, slide in ipairs(slides) do
      shape[2 + n], taps = slide.size, taps * slide.size
    end
    return affine.new(what, name, settings, {
      shape = shape,
      init = affine.within_fan_in("inputs_per_group", taps),
      weigh = function(weight, x)
        if rank > 1 then -- conv1d also takes one sequence, whose tokens are a top-level count
          check_positions(what, x, rank)
        end
        return groups == 1 and convolve(what, x, weight, slides) or convolve_groups(what, x, weight, slides, groups)
      end,
    })
  end)
end

---x[..., tokens, inputs] gives [..., tokens, outputs], with the weight [outputs, inputs / groups, size].
convolution.conv1d = define_convolution("conv1d", 1, "same")

---x[..., height, width, inputs] gives outputs likewise, with the weight [outputs, inputs / groups, size, size].
convolution.conv2d = define_convolution("conv2d", 2, 0)

local function largest(what, x, slides, taps)
  local seen = patches(what, x, slides, 1)
  for _, slide in ipairs(slides) do
    if slide.before > 0 then
      local shape = x.shape
      shape[#shape] = 1
      return seen:masked_fill(patches(what, ir.constant("int", shape, 1), slides, 1):eq(0), -math.huge):max(taps)
    end
  end
  return seen:max(taps)
end

local function average(what, x, slides, taps)
  return patches(what, x, slides, 1):mean(taps)
end

---@return fun(x: mf.Tensor, size: mf.PerAxis, settings?: mf.PoolSettings): mf.Tensor
local function define_pool(what, rank, reduce)
  local row = { is.floats "x", POSITIVES "size|kernel_size", settings = { POSITIVES "stride?", WIDTHS("padding", 0) } }
  return signature.define(what, row, function(x, size, settings)
    local slides = slides_of(what, rank, size, { stride = settings.stride or size, padding = settings.padding })
    for _, slide in ipairs(slides) do
      check.that(2 * slide.before <= slide.size, what .. ": padding", "half of the size at most", slide.before)
    end
    check_positions(what, x, rank)
    return reduce(what, x, slides, rank == 1 and { -2 } or { -3, -2 })
  end)
end

convolution.max_pool1d, convolution.max_pool2d =
  define_pool("max_pool1d", 1, largest), define_pool("max_pool2d", 2, largest)
convolution.avg_pool1d, convolution.avg_pool2d =
  define_pool("avg_pool1d", 1, average), define_pool("avg_pool2d", 2, average)

return convolution
