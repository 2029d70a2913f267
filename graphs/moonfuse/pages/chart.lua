-- A line chart in SVG.
local html = require "moonfuse.html"

local e = html.element
local WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 440, 272, 58, 16, 24, 42
local MOST_DOTS = 40

---Round values that cover a range.
---@param values number[]
---@param whole? boolean
---@return number[]
local function ticks_for(values, whole)
  local least, most = math.huge, -math.huge
  for _, value in ipairs(values) do
    least, most = math.min(least, value), math.max(most, value)
  end
  local span = most - least > 1e-4 * math.abs(most) and most - least or math.abs(most) / 10 + 1e-3
  local step = 10 ^ math.floor(math.log(span / 5, 10))
  step = step * (span / step > 25 and 10 or span / step > 10 and 5 or span / step > 5 and 2 or 1)
  step = whole and math.max(step, 1) or step
  local ticks, first = {}, math.floor(least / step)
  for number = first, math.max(math.ceil(most / step), first + 1) do
    ticks[#ticks + 1] = number * step
  end
  return ticks
end

local function scale(ticks, from, to)
  return function(value)
    return ("%.1f"):format(from + (to - from) * (value - ticks[1]) / (ticks[#ticks] - ticks[1]))
  end
end

---A dashed line and a ring. The label stands above the plot, on the side that has room.
local function mark(across, up, label)
  local side = tonumber(across) > WIDTH / 2 and "end" or "start"
  return e("g", {
    class = "kept",
    e("line", { x1 = across, x2 = across, y1 = TOP - 4, y2 = HEIGHT - BOTTOM }),
    e("circle", { cx = across, cy = up, r = 6 }),
    e("text", { x = across, y = TOP - 9, class = side, label }),
  })
end

---@class mf.Chart
---@field x string what the axis measures
---@field y string
---@field points [number, number][] one or more
---@field whole_x? boolean
---@field marked? number the x of a point to pick out
---@field mark_label? string
---@field range? [number, number] of both axes

---@param chart mf.Chart
---@return mf.Markup
return function(chart)
  local function ticks_of(axis, whole)
    return ticks_for(chart.range or html.each(chart.points, function(point)
      return point[axis]
    end), whole)
  end
  local across, up = ticks_of(1, chart.whole_x), ticks_of(2)
  local x, y = scale(across, LEFT, WIDTH - RIGHT), scale(up, HEIGHT - BOTTOM, TOP)
  local places = html.each(chart.points, function(point)
    return x(point[1]) .. "," .. y(point[2])
  end)
  return e("svg", {
    viewBox = ("0 0 %d %d"):format(WIDTH, HEIGHT),
    role = "img",
    ["aria-label"] = chart.y .. " by " .. chart.x,
    html.each(up, function(tick)
      return {
        e("line", { x1 = LEFT, x2 = WIDTH - RIGHT, y1 = y(tick), y2 = y(tick) }),
        e("text", { x = LEFT - 6, y = y(tick), dy = 4, class = "end", ("%g"):format(tick) }),
      }
    end),
    html.each(across, function(tick)
      return e("text", { x = x(tick), y = HEIGHT - BOTTOM + 16, ("%g"):format(tick) })
    end),
    e("text", { x = (LEFT + WIDTH - RIGHT) / 2, y = HEIGHT - 6, chart.x }),
    e("text", { transform = ("translate(12 %g) rotate(-90)"):format((TOP + HEIGHT - BOTTOM) / 2), chart.y }),
    html.each(chart.points, function(point)
      return point[1] == chart.marked and mark(x(point[1]), y(point[2]), chart.mark_label)
    end),
    e("polyline", { points = table.concat(places, " ") }),
    #places <= MOST_DOTS and html.each(chart.points, function(point)
      return e(
        "circle",
        { cx = x(point[1]), cy = y(point[2]), r = 3, e("title", { ("%g: %.4g"):format(point[1], point[2]) }) }
      )
    end),
  })
end
