// oprack list: the operators, packs or devices.
#include "call/composites.hpp"
#include "commands/command.hpp"
#include "terminal/inventory.hpp"
#include "terminal/json.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

Json operator_json(const oprack_operator_info* op, const oprack_catalog& catalog) {
  return Json::object({{"name", op->name},
                       {"pack", op->pack},
                       {"devices", Json::array(device_kinds_of(*op, catalog))},
                       {"composite", is_composite(*op)},
                       {"summary", op->summary}});
}

Json library_json(const oprack_library_info* library) {
  return Json::object({{"file", library->file},
                       {"device", library->device},
                       {"variant", library->variant},
                       {"driver", library->is_driver != 0},
                       {"skipped", library->skipped}});
}

Json pack_json(const oprack_pack_info* pack) {
  return Json::object(
      {{"name", pack->name},
       {"version", pack->version},
       {"summary", pack->summary},
       {"folder", pack->folder},
       {"skipped", pack->skipped},
       {"operator_count", pack->operator_count},
       {"libraries", Json::array(items(pack->libraries, pack->library_count), library_json)}});
}

Json device_json(const oprack_device_entry* device) {
  const oprack_device_info* info = device->info;
  if (!info) {
    return Json::object({{"name", device->name}, {"present", false}, {"absent", device->absent}});
  }
  return Json::object({{"name", device->name},
                       {"present", true},
                       {"kind", info->kind},
                       {"index", info->index},
                       {"emulated", is_emulated(*info)},
                       {"model", info->model},
                       {"processors", info->processor_count},
                       {"memory_bytes", info->memory_bytes},
                       {"features", Json::array(sdk::words(sdk::or_empty(info->features)))}});
}

void list_operators(const oprack_catalog& catalog, bool as_json) {
  const auto operators = items(catalog.operators, catalog.operator_count);
  if (as_json)
    return Json::array(operators, [&](const auto* op) { return operator_json(op, catalog); })
        .print();
  if (operators.empty()) print_error("no operator was found; 'oprack list packs' says why");
  Table table;
  for (const auto* op : operators) {
    table.push_back({op->name, sdk::join(device_kinds_of(*op, catalog), " "),
                     std::string(sdk::or_empty(op->summary))});
  }
  print_table(table);
}

void list_packs(const oprack_catalog& catalog, bool as_json) {
  if (!as_json) return print_packs(catalog);
  Json::array(items(catalog.packs, catalog.pack_count), pack_json).print();
}

void list_devices(const oprack_catalog& catalog, bool as_json) {
  if (!as_json) return print_devices(catalog);
  Json::array(items(catalog.devices, catalog.device_count), device_json).print();
}

Exit list(const CommandLine& line, const Runtime& runtime) {
  if (line.positional().size() > 1) wrong_usage("give one of ops, packs and devices, not several");
  const std::string subject = line.positional().empty() ? "ops" : line.positional().front();
  if (subject == "ops") {
    list_operators(*runtime.catalog(), line.has("json"));
  } else if (subject == "packs") {
    list_packs(*runtime.catalog(OPRACK_CATALOG_PROBE), line.has("json"));
  } else if (subject == "devices") {
    list_devices(*runtime.catalog(OPRACK_CATALOG_PROBE), line.has("json"));
  } else {
    const std::string_view subjects[] = {"ops", "packs", "devices"};
    wrong_usage("'", subject, "' is not one of ", sdk::join(subjects),
                sdk::suggestion(subject, subjects));
  }
  return Exit::done;
}

}  // namespace

Command list_command() {
  return {"list",
          "[ops|packs|devices]",
          "List the operators, packs or devices",
          "ops, the default, shows the kinds of device on which each operator runs.\n"
          "packs and devices also say why any was passed over.\n",
          "oprack list\noprack list devices\noprack list ops --json",
          {json_option},
          list};
}

}  // namespace oprack::runner
