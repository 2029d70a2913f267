-- The pretrained language models, by the `model_type` of their config.json.
local model_files = require "moonfuse.model_files"

local get, part = model_files.get, model_files.part

---@class mf.DecoderFamily
---@field example string a model of it
---@field prefix string of the names of all its weights but the output layer's
---@field sizes table<string, mf.ConfigKey>
---@field implemented table<string, any[]> as for an encoder
---@field configure fun(options: table<string, any>, config: mf.Section) sets the other options

---@type table<string, mf.DecoderFamily>
return {
  gpt2 = {
    example = "distilbert/distilgpt2",
    prefix = "transformer.",
    sizes = {
      vocab = { "vocab_size", 50257 },
      hidden = { "n_embd", 768 },
      heads = { "n_head", 12 },
      layers = { "n_layer", 12 },
      positions = { "n_positions", 1024 },
    },
    implemented = {
      activation_function = { "gelu_new", "gelu_pytorch_tanh" },
      scale_attn_weights = { true },
      scale_attn_by_inverse_layer_idx = { false },
      add_cross_attention = { false },
    },
    configure = function(options, config)
      options.inner = model_files.size(config, "n_inner", 4 * options.hidden)
      options.norm_eps = get(config, "layer_norm_epsilon", "number", 1e-5) + 0.0
      options.dropout = get(config, "resid_pdrop", "number", 0.1) + 0.0
      options.tied = get(config, "tie_word_embeddings", "boolean", true)
    end,
  },
  llama = {
    example = "HuggingFaceTB/SmolLM2-135M",
    prefix = "model.",
    sizes = {
      vocab = { "vocab_size", 32000 },
      hidden = { "hidden_size", 4096 },
      heads = { "num_attention_heads", 32 },
      inner = { "intermediate_size", 11008 },
      layers = { "num_hidden_layers", 32 },
      positions = { "max_position_embeddings", 2048 },
    },
    implemented = {
      hidden_act = { "silu" },
      attention_bias = { false },
      mlp_bias = { false },
      rope_scaling = { {} },
      rope_interleaved = { false },
    },
    configure = function(options, config)
      local rotary = part(config, "rope_parameters") -- where newer files have them
      model_files.require_one_of(rotary, "rope_type", { "default" })
      options.theta = get(rotary, "rope_theta", "number", get(config, "rope_theta", "number", 10000)) + 0.0
      options.kv_heads = model_files.size(config, "num_key_value_heads", options.heads)
      options.head_width = model_files.size(config, "head_dim", math.floor(options.hidden / options.heads))
      options.norm_eps = get(config, "rms_norm_eps", "number", 1e-6) + 0.0
      options.tied = get(config, "tie_word_embeddings", "boolean", false)
    end,
  },
}
