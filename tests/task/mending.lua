-- Bytes become the text that Unicode advises, whether they come together or one at a time.
local mf = require "moonfuse"
local tokens = require "moonfuse.tasks.language.tokens"

local BAD = "\u{FFFD}"
local CASES = {
  ["aé雨😀"] = "aé雨😀",
  ["a\0b"] = "a" .. BAD .. "b",
  ["\xF0\x9F\x98"] = BAD,
  ["\xE9\x9Ba"] = BAD .. "a",
  ["\xC0\xAF"] = BAD:rep(2), -- too long a form
  ["\xED\xA0\x80"] = BAD:rep(3), -- a surrogate
  ["\xF4\x90\x80\x80"] = BAD:rep(4), -- past the last code point
  ["a\xF1\x80\x80\xE1\x80\xC2b\x80c\x80\xBFd"] = "a" .. BAD:rep(3) .. "b" .. BAD .. "c" .. BAD:rep(2) .. "d",
}

for bytes, expected in pairs(CASES) do
  assert(tokens.mend(bytes, true) == expected, expected)
  local pieces, rest = {}, ""
  for at = 1, #bytes do
    pieces[at], rest = tokens.mend(rest .. bytes:sub(at, at), at == #bytes)
    assert(utf8.len(pieces[at]), expected)
  end
  assert(table.concat(pieces) == expected, expected)
end

return mf.model { outputs = { one = mf.tensor(1.0) } }
