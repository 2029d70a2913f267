-- Splits a text into sentences, by Unicode's rules with two changes that suit plain text.

local text = require "moonfuse.text"

local sentences = {}

-- After these, as after an initial, a full stop is followed by a name.
local TITLES = {}
for title in ("Mr Mrs Ms Dr Prof St Mt Ft Gen Col Lt Maj Sgt Capt Adm Gov Sen Rep Rev No"):gmatch "%S+" do
  TITLES[title] = true
end

---@alias mf.Sentence { text: string, start: integer, stop: integer } in characters of the whole text

---The rules end a sentence at every line break, but text is often wrapped. Only an empty line ends one here.
---@param content string
---@return string of the same length
local function unwrap(content)
  return (
    content:gsub("[\r\n]%s*", function(blanks)
      return not blanks:gsub("\r\n", "\n"):find("[\r\n]", 2) and (" "):rep(#blanks) or nil
    end)
  )
end

---The rules also end one after "Dr." and "John F.". To read two sentences as one costs less than to cut a name.
---@param sentence string
---@return boolean
local function ends_in_abbreviation(sentence)
  local word = sentence:match "^.*%f[%w\128-\255]([%w\128-\255]+)%.[ \t]*$"
  return TITLES[word] or word ~= nil and utf8.len(word) == 1 and text.category(utf8.codepoint(word)) == "Lu"
end

---@param content string
---@return mf.Sentence[] which cover it
function sentences.split(content)
  local unwrapped, found, first, start = unwrap(content), {}, 1, 0
  local lasts = text.sentence_ends(unwrapped)
  for at, last in ipairs(lasts) do
    if at == #lasts or not ends_in_abbreviation(unwrapped:sub((lasts[at - 1] or 0) + 1, last)) then
      local stop = start + utf8.len(unwrapped, first, last)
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
