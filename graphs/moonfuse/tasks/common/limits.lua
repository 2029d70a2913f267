-- The largest texts that models of sentences take. docs/limits.md lists them.
--
-- One text that is too large must not cost a corpus, so it is reported and passed over, and its facts count as missed.

local limits = {}

---@param most { words: integer, entities: integer, pair_words: integer } the last is for ordered pairs × words
---@return fun(passage: mf.Passage) check which sets its `too_large`
function limits.within(most)
  return function(passage)
    local words, entities = #passage.words, #passage.entities
    local pair_count = passage.pairs and 2 * #passage.pairs or entities * (entities - 1)
    local in_all = "%d words for each pair of %d entities is over the limit of %d in all; split the text into sentences"
    passage.too_large = words > most.words and ("the text has %d words, and the limit is %d"):format(words, most.words)
      or entities > most.entities and ("the text has %d entities, and the limit is %d"):format(entities, most.entities)
      or words * pair_count > most.pair_words and in_all:format(words, entities, most.pair_words)
      or nil
  end
end

-- Round figures that bound the memory of one text's examples, each of which holds all its words.
limits.of_sentences = limits.within { words = 10000, entities = 1000, pair_words = 2000000 }

return limits
