-- Debugs with nvim-dap as a user would, and prints as JSON what the editor shows at each stop.
local dap = require("dap")
local seen = { stops = {}, notices = {}, output = "" }

vim.notify = function(text, level)
  if (level or 0) >= vim.log.levels.WARN then table.insert(seen.notices, text) end
end
vim.ui.select = function(items, _, choose) choose(items[1], 1) end
dap.listeners.after.event_output.test = function(_, body) seen.output = seen.output .. body.output end
local answers = 0
dap.listeners.after.scopes.test = function() answers = answers + 1 end

local function await(what, has_happened)
  assert(vim.wait(120000, has_happened, 10), "no " .. what .. ": " .. vim.inspect(seen))
end

local function stop_after(command)
  local earlier = answers
  vim.cmd(command)
  await("stop after " .. command, function()
    local frame = dap.session() and dap.session().current_frame
    return answers > earlier and frame and frame.scopes
  end)
  local frame = dap.session().current_frame
  table.insert(seen.stops, {
    name = frame.name,
    cursor = vim.fn.expand("%:t") .. ":" .. vim.fn.line("."),
    scopes = vim.tbl_map(function(scope) return scope.name end, frame.scopes),
  })
end

vim.cmd("edit +" .. vim.env.LINE .. " Main.hs")
vim.cmd("DapToggleBreakpoint")
stop_after("DapContinue")
stop_after("DapStepOver")
dap.clear_breakpoints()
vim.cmd("DapContinue")
await("output", function() return seen.output:find("ready") end)
stop_after("DapPause")
seen.filters = vim.tbl_map(
  function(filter) return filter.filter end,
  dap.session().capabilities.exceptionBreakpointFilters
)
vim.cmd("DapTerminate")
await("end", function() return dap.session() == nil end)
vim.fn.writefile({ vim.json.encode(seen) }, vim.env.REPORT)
