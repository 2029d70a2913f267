-- The kinds of value that a signature can ask for. Calling a kind makes a parameter of it:
--
--   is.integer "first"       must be given
--   is.integer "stop?"       may be left out, or be false, as `wanted and value` gives
--   is.integer("step", 1)    has a default
--   is.axis "axis|dim"       has a second name, PyTorch's
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local sealed = require "moonfuse.sealed"

---@class mf.Kind
---@field wanted string completes "it must be"
---@field accept fun(value: any, what: string): any, string? the value to use; otherwise nil, and perhaps advice
---@field is_list? boolean whether an empty table is one of its values
---@field has_fields? boolean whether a table with named fields is
---@field refuses_false? boolean whether `false` is a mistake, and not a way to leave it out
---@overload fun(names: string, default?: any): mf.Parameter

---@class mf.Parameter
---@field name string
---@field spellings table<string, true>
---@field kind mf.Kind
---@field default any
---@field is_optional boolean
---@field false_is_nil boolean

local is = {}

local TENSOR = ir.tensor_metatable
local COMPARE = "to compare tensors use :eq and :ne, not == and ~="

local Kind = {}

function Kind.__call(kind, names, default)
  local spellings, may_be_nil = {}, names:sub(-1) == "?"
  for name in names:gmatch "[^|?]+" do
    spellings[name] = true
  end
  return {
    name = names:match "[^|?]+",
    spellings = spellings,
    kind = kind,
    default = default,
    is_optional = may_be_nil or default ~= nil,
    false_is_nil = may_be_nil and not kind.refuses_false,
  }
end

---@param wanted string
---@param accept fun(value: any, what: string): any, string?
---@param traits? { is_list?: boolean, has_fields?: boolean, refuses_false?: boolean }
---@return mf.Kind
function is.kind(wanted, accept, traits)
  local kind = traits or {} ---@type table
  kind.wanted, kind.accept = wanted, accept
  return setmetatable(kind, Kind)
end

---The values that pass a test, as they are.
---@param wanted string
---@param test fun(value: any): any
---@param traits? table
---@return mf.Kind
function is.such_that(wanted, test, traits)
  return is.kind(wanted, function(value)
    if test(value) then
      return value
    end
  end, traits)
end

local function of_type(name, wanted, traits)
  return is.such_that(wanted, function(value)
    return type(value) == name
  end, traits)
end

is.boolean = of_type("boolean", "true or false", { refuses_false = true })
is.string = of_type("string", "a string")
is.callback = of_type("function", "a function")
is.table = of_type("table", "a table", { has_fields = true })
is.number = of_type("number", "a number")
is.plain = is.such_that("a number, a string or a boolean", check.is_plain, { refuses_false = true })
is.anything = is.kind("a value", function(value)
  return value
end, { has_fields = true, refuses_false = true })

---A number within bounds.
---@param least number
---@param most? number
---@return mf.Kind
function is.between(least, most)
  local wanted = most and ("a number from %g to %g"):format(least, most) or ("a number, %g or more"):format(least)
  return is.such_that(wanted, function(value)
    return type(value) == "number" and value >= least and value <= (most or value)
  end)
end

---A whole number, which becomes a Lua integer.
---@param least? integer
---@return mf.Kind
function is.whole(least)
  return is.kind(least and ("a whole number, %d or more"):format(least) or "a whole number", function(value)
    local whole = type(value) == "number" and math.tointeger(value)
    return whole and whole >= (least or whole) and whole or nil
  end)
end

is.amount, is.fraction = is.between(0), is.between(0, 1)
is.integer, is.width, is.positive = is.whole(), is.whole(0), is.whole(1)

---@param ... string
---@return mf.Kind
function is.one_of(...)
  local choices = {}
  for _, choice in ipairs { ... } do
    choices[choice] = true
  end
  return is.such_that("one of " .. table.concat({ ... }, ", "), function(value)
    return choices[value]
  end)
end

local function copy_list(item, list, what)
  local copy, fields = {}, sealed.contents(list)
  for key in next, fields do
    if math.type(key) ~= "integer" or key < 1 then
      return nil, ("it has the field %s, and a list has no names"):format(check.show(key))
    end
    copy[#copy + 1] = false
  end
  for at = 1, #copy do
    local accepted, advice = nil, nil
    if fields[at] ~= nil then
      accepted, advice = item.accept(fields[at], what)
    end
    if accepted == nil then
      return nil, ("got %s as item %d%s"):format(check.show(fields[at]), at, advice and "; " .. advice or "")
    end
    copy[at] = accepted
  end
  return copy
end

---A list with no gaps and no named fields. The body gets a copy, which later changes do not reach.
---@param item mf.Kind
---@param wanted string
---@param least? integer how many items it has at least
---@return mf.Kind
function is.list_of(item, wanted, least)
  return is.kind(wanted, function(value, what)
    if type(value) ~= "table" then
      return nil
    end
    local copy, advice = copy_list(item, value, what)
    if copy and #copy < (least or 0) then
      return nil, ("it has %d items"):format(#copy)
    end
    return copy, advice
  end, { is_list = true })
end

---One item, or a list of at least one.
---@param item mf.Kind
---@param wanted string
---@return mf.Kind
function is.one_or_more(item, wanted)
  local list = is.list_of(item, wanted, 1)
  return is.kind(wanted, function(value, what)
    return (type(value) == "table" and list or item).accept(value, what)
  end, { is_list = true, refuses_false = true })
end

local function advise_on_tensor(value)
  if type(value) == "boolean" then
    return nil, COMPARE
  elseif type(value) == "userdata" then
    return nil, ("%s is an axis; its size is mf.size_of(%s)"):format(value, value)
  end
end

is.tensor = is.kind("a tensor", function(value)
  if getmetatable(value) == TENSOR then
    return value
  end
  return advise_on_tensor(value)
end)

is.floats = is.kind("a tensor", function(value, what)
  local tensor, advice = is.tensor.accept(value, what)
  return tensor and tensor:float(), advice
end)

is.operand = is.kind("a tensor or a number", function(value)
  if getmetatable(value) == TENSOR or type(value) == "number" then
    return value
  end
  return advise_on_tensor(value)
end)

-- Floats cannot be a mask: 0.0 hides a position in a mask of 0 and 1, and shows it in one of 0 and -inf.
is.mask = is.kind("integers, as comparisons give", function(value)
  if value == false then
    return nil, COMPARE .. "; for no mask give nil"
  elseif getmetatable(value) ~= TENSOR then
    return advise_on_tensor(value)
  elseif ir.dtype(value) == "int" then
    return value
  end
  return nil, "for a mask of 0.0 and 1.0 write mask:ne(0); for one of 0 and -inf write mask:eq(0), or add it as a bias"
end, { refuses_false = true })

is.count = is.such_that("a count", function(value)
  return type(value) == "userdata" and getmetatable(value) ~= TENSOR
end)

is.axis = is.kind("a whole number or a count", function(value, what)
  if type(value) == "number" then
    return math.tointeger(value)
  end
  return is.count.accept(value, what)
end)

is.axes = is.one_or_more(is.axis, "an axis or a list of axes")
is.shape = is.list_of(is.axis, "a list of axes, such as { batch, 10 }")

is.init = is.such_that("a number, a tensor, mf.normal(...) or mf.uniform(...)", function(value)
  return type(value) == "number"
    or getmetatable(value) == TENSOR
    or type(value) == "table" and sealed.contents(value).distribution
end, { has_fields = true })

return is
