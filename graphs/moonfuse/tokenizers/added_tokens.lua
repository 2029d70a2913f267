-- Finds added tokens in a text, before it is split into words. The leftmost match wins, and then the longest.
local text = require "moonfuse.text"

local added_tokens = {}

---@class mf.AddedToken
---@field text string
---@field id integer
---@field normalized boolean whether it is sought in the normalised text, and not in the text as given
---@field single_word? boolean whether it must not be part of a longer word
---@field lstrip? boolean whether it takes the blanks before it
---@field rstrip? boolean likewise, those after it

---A node has a child for each next character, and at the key 1 the token that ends there.
---@alias mf.Trie table

---@param trie mf.Trie
---@param characters string[]
---@param token mf.AddedToken
function added_tokens.insert(trie, characters, token)
  for _, character in ipairs(characters) do
    trie[character] = trie[character] or {}
    trie = trie[character]
  end
  trie[1] = trie[1] or token
end

---@param character? string
local function is_in_word(character)
  local code = character and utf8.codepoint(character)
  local category = code and text.category(code) or ""
  return category:find "^[LM]" or category:find "^N[dl]" or category == "Pc" or code == 0x200C or code == 0x200D
end

---@param character? string
local function is_blank(character)
  return character
    and (character:find "^%s" or character == "\u{85}" or text.category(utf8.codepoint(character)):find "^Z")
end

---@param trie mf.Trie
---@param characters string[]
---@param first integer
---@return mf.AddedToken?, integer last
local function longest_at(trie, characters, first)
  local token, last, at, node = nil, first, first, trie[characters[first]]
  while node do
    if node[1] then
      token, last = node[1], at
    end
    at = at + 1
    node = node[characters[at]]
  end
  return token, last
end

---Goes through the characters in order, and gives the bounds of each token and of each stretch between two. The
---blanks that a token takes are in neither.
---@param trie mf.Trie
---@param characters string[]
---@param visit_token fun(id: integer, first: integer, last: integer)
---@param visit_rest fun(first: integer, last: integer)
function added_tokens.split(trie, characters, visit_token, visit_rest)
  local rest, at = 1, 1
  while at <= #characters do
    local token, last = longest_at(trie, characters, at)
    if token and not (token.single_word and (is_in_word(characters[at - 1]) or is_in_word(characters[last + 1]))) then
      local before = at - 1
      while token.lstrip and before >= rest and is_blank(characters[before]) do
        before = before - 1
      end
      visit_rest(rest, before)
      visit_token(token.id, at, last)
      rest = math.max(rest, last + 1)
      while token.rstrip and is_blank(characters[rest]) do
        rest = rest + 1
      end
    end
    at = last + 1
  end
  visit_rest(rest, #characters)
end

return added_tokens
