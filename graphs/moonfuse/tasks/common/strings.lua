-- Small string functions that readers share.

local strings = {}

---@param s string
---@return string
function strings.trim(s)
  local first = s:find "%S"
  return first and s:match(".*%S", first) or ""
end

---Takes off a pair of quotes that encloses the whole string.
---@param s string
---@return string
function strings.unquote(s)
  return s:match '^"(.*)"$' or s
end

---The start of a string, in quotes, for a message.
---@param s string
---@return string
function strings.quote(s)
  local cut = utf8.offset(s, 61)
  return '"' .. (cut and cut <= #s and s:sub(1, cut - 1) .. "..." or s) .. '"'
end

---Gives a function that cuts the string by characters, counted from 0 with the end excluded, in constant time.
---@param s string
---@return fun(start: integer, stop: integer): string slice
---@return integer length
function strings.slicer(s)
  local bytes = nil
  if s:find "[\128-\255]" then
    bytes = {}
    for byte in utf8.codes(s) do
      bytes[#bytes + 1] = byte
    end
    bytes[#bytes + 1] = #s + 1
  end
  return function(start, stop)
    if bytes then
      return s:sub(bytes[start + 1], bytes[stop + 1] - 1)
    end
    return s:sub(start + 1, stop)
  end,
    bytes and #bytes - 1 or #s
end

---@param source mf.Source
---@param line integer
---@return string
function strings.where(source, line)
  return source.name .. ":" .. line
end

---@param earlier string[]
---@param more string[]
---@return string[] both without repeats
function strings.distinct(earlier, more)
  local list, seen = {}, {}
  for _, names in ipairs { earlier, more } do
    for _, name in ipairs(names) do
      list[#list + 1], seen[name] = not seen[name] and name or nil, true
    end
  end
  return list
end

return strings
