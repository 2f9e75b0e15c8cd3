-- Calls the function ARGV[1] with edge values, and returns a line for each call: its arguments, then its outcome.
-- ARGV[2] and on are lists of further values, one for each of its arguments.
local everything = [[nil, true, false, 0, -1, 1, 2, 3, 0.5, -2.5, 255, 256, 2^31, -2^31, 2^32 + 2, 2^53, -2^53, 2^63, 1e300,
    1/0, -1/0, 0/0, 123456789012345, 0.1, '', 'a', 'Hello, World', '10', ' 0x1F ', '1e2', 'a\0b', '\255\n"', {},
    {3, 1, 2}, {'b', 'a'}, {x = 1}, {1, nil, 3}, function() end]]
local usual = "nil, 0, -1, 2, 2.5, 2^32 + 2, 2^53, 1/0, 'l', '2', {}"

local function show(value, depth)
    local kind = type(value)
    if kind == 'number' then
        return value ~= value and 'nan' or string.format('%.17g', value)
    elseif kind == 'string' then
        return string.format('%q', (value:gsub('(%l): 0x%x+', '%1')))
    elseif kind ~= 'table' or depth > 5 then
        return kind == 'boolean' and tostring(value) or kind
    end
    local fields = {}
    for key, field in pairs(value) do
        fields[#fields + 1] = show(key, depth + 1) .. '=' .. show(field, depth + 1)
    end
    table.sort(fields)
    return '{' .. table.concat(fields, ',') .. '}'
end

local function show_all(...)
    local shown = {}
    for i = 1, select('#', ...) do
        shown[i] = show((select(i, ...)), 0)
    end
    return table.concat(shown, ', ')
end

local subject = loadstring('return ' .. ARGV[1])()
local sources = {ARGV[2] or everything, ARGV[3] or usual, ARGV[4], ARGV[5]}
local makers, lines = {}, {}
for i, source in ipairs(sources) do
    makers[i] = loadstring('return ' .. source:gsub('EVERYTHING', everything):gsub('USUAL', usual))
end

local function keep(...) return ... end
local function call(...) return keep(subject(...)) end

local function try(count, ...)
    if count > #makers then return end
    local choices, arguments = {...}, {}
    for i = 1, count do
        arguments[i] = (select(choices[i], makers[i]()))
    end
    local before = show_all(unpack(arguments, 1, count))
    local outcome = show_all(pcall(call, unpack(arguments, 1, count)))
    lines[#lines + 1] = before .. ' => ' .. outcome .. ' leaving ' .. show(arguments[1], 0)
    if count < #makers then
        for choice = 1, select('#', makers[count + 1]()) do
            choices[count + 1] = choice
            try(count + 1, unpack(choices))
        end
    end
end

try(0)
return lines
