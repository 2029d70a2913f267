-- Splits a text into sentences, by Unicode's rules with some changes that suit plain text.

local text = require "moonfuse.text"

local sentences = {}

-- After these, as after an initial, a full stop is mostly followed by a name, or by more of one.
local TITLES = {}
local SPELLINGS = "Mr Mrs Ms Dr Prof St Mt Ft Gen Col Lt Maj Sgt Capt Adm Gov Sen Rep Rev No Co Corp Inc Bros"
for title in SPELLINGS:gmatch "%S+" do
  TITLES[title] = true
end

local SHORT_LINE_BYTES = 40 -- a round figure: wrapping leaves longer lines

---@alias mf.Sentence { text: string, start: integer, stop: integer } in characters of the whole text

---@param content string
---@param at integer the first byte of a line
---@param above integer the bytes of the line before it
---@return boolean whether it is an item of a list, or follows a heading
local function starts_afresh(content, at, above)
  local is_item = content:find("^[-*+]%s", at) or content:find("^•", at) or content:find("^%d%d?[.)]%s", at)
  local is_lower = at <= #content and text.category(utf8.codepoint(content, at)) == "Ll"
  return is_item ~= nil or above < SHORT_LINE_BYTES and not is_lower
end

---The rules end a sentence at every line break, but text is often wrapped. Those breaks become spaces.
---@param content string
---@return string of the same length
local function unwrap(content)
  local line_start = 1
  local function replace(first, blanks, after)
    local has_empty_line = blanks:gsub("\r\n", "\n"):find("[\r\n]", 2)
    local is_kept = has_empty_line or starts_afresh(content, after, first - line_start)
    line_start = after
    return not is_kept and (" "):rep(#blanks) or nil
  end
  return (content:gsub("()([\r\n]%s*)()", replace))
end

---The rules also end one after "Dr." and "John F.". To read two sentences as one costs less than to cut a name.
---@param sentence string
---@return boolean
local function ends_in_abbreviation(sentence)
  local word = sentence:match "^.*%f[%w\128-\255]([%w\128-\255]+)%.[ \t]*$"
  return TITLES[word] or word ~= nil and utf8.len(word) == 1 and text.category(utf8.codepoint(word)) == "Lu"
end

---@param content string
---@param is_joined? table<integer, true> characters before which no sentence may end
---@return mf.Sentence[] which cover it
function sentences.split(content, is_joined)
  local unwrapped, found, first, start, stop = unwrap(content), {}, 1, 0, 0
  local lasts = text.sentence_ends(unwrapped)
  for at, last in ipairs(lasts) do
    local own = unwrapped:sub((lasts[at - 1] or 0) + 1, last)
    stop = stop + utf8.len(own)
    if at == #lasts or not (ends_in_abbreviation(own) or is_joined and is_joined[stop]) then
      found[#found + 1] = { text = unwrapped:sub(first, last), start = start, stop = stop }
      first, start = last + 1, stop
    end
  end
  return found
end

---@param content string
---@return mf.Sentence[] just one
function sentences.whole(content)
  return { { text = unwrap(content), start = 0, stop = utf8.len(content) } }
end

return sentences
