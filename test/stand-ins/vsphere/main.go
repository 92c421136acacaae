// VMware's vCenter simulator at the address in the first argument, with guests that get an address
// unless they are on "VM Network", and with tasks that take as long as a test wants.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"

	"github.com/vmware/govmomi/simulator"
	rest "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

var (
	// The simulator is not safe for calls at the same time.
	turn  sync.Mutex
	boots = map[string]int{}
	on    = map[string]bool{}
	// Disk files that were attached to a VM when it was destroyed, which vCenter deletes with it.
	deleted  = []string{}
	attached = map[string][]string{}
)

func vms() (all []*simulator.VirtualMachine) {
	for _, each := range simulator.Map.All("VirtualMachine") {
		all = append(all, each.(*simulator.VirtualMachine))
	}
	return all
}

func disksOf(vm *simulator.VirtualMachine) (files []string) {
	for _, device := range vm.Config.Hardware.Device {
		if disk, ok := device.(*types.VirtualDisk); ok {
			files = append(files, disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo).FileName)
		}
	}
	return files
}

func hasDhcp(vm *simulator.VirtualMachine) bool {
	for _, device := range vm.Config.Hardware.Device {
		if _, ok := device.GetVirtualDevice().Backing.(*types.VirtualEthernetCardNetworkBackingInfo); ok {
			return false
		}
	}
	return true
}

// The simulator's clone takes over its template's disk, so the template gets a new one each time.
func keepDisk(template *simulator.VirtualMachine) func() {
	for index, device := range template.Config.Hardware.Device {
		if original, ok := device.(*types.VirtualDisk); ok {
			original.CapacityInKB = 2 << 20
			return func() {
				disk, backing := *original, *original.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
				disk.Backing = &backing
				template.Config.Hardware.Device[index] = &disk
			}
		}
	}
	panic("the template has no disk")
}

func playGuests() {
	now := map[string][]string{}
	for index, vm := range vms() {
		id := vm.Self.Value
		now[id] = disksOf(vm)
		running := vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn
		if running && !on[id] {
			boots[vm.Name]++
			vm.Guest.IpAddress = "169.254.0.7"
			if hasDhcp(vm) {
				vm.Guest.IpAddress = fmt.Sprintf("10.0.0.%d", index+2)
			}
		}
		on[id] = running
	}
	for id, files := range attached {
		if _, exists := now[id]; !exists {
			deleted = append(deleted, files...)
		}
	}
	attached = now
}

func report(w http.ResponseWriter, _ *http.Request) {
	list := []any{}
	for _, vm := range vms() {
		list = append(list, map[string]any{"id": vm.Self.Value, "name": vm.Name, "config": vm.Config, "parent": vm.Parent.Value})
	}
	json.NewEncoder(w).Encode(map[string]any{"vms": list, "boots": boots, "deletedDisks": deleted})
}

// Makes a task that does nothing, or moves one on to the state that is given.
func task(w http.ResponseWriter, r *http.Request) {
	id := r.FormValue("id")
	if id == "" {
		id = simulator.CreateTask(vms()[0], r.FormValue("name"), nil).Self.Value
	}
	info := &simulator.Map.Get(types.ManagedObjectReference{Type: "Task", Value: id}).(*simulator.Task).Info
	info.State = types.TaskInfoState(r.FormValue("state"))
	if info.State == types.TaskInfoStateError {
		info.Error = &types.LocalizedMethodFault{Fault: &types.FileLocked{}, LocalizedMessage: r.FormValue("message")}
	}
	json.NewEncoder(w).Encode(id)
}

// Gives a VM a new ID, and keeps all else, as when it is unregistered and registered again.
func reregister(w http.ResponseWriter, r *http.Request) {
	old := types.ManagedObjectReference{Type: "VirtualMachine", Value: r.FormValue("id")}
	vm := simulator.Map.Get(old).(*simulator.VirtualMachine)
	simulator.Map.Remove(old)
	vm.Self.Value += "000"
	simulator.Map.Put(vm)
	folder := simulator.Map.Get(*vm.Parent).(*simulator.Folder)
	simulator.RemoveReference(&folder.ChildEntity, old)
	folder.ChildEntity = append(folder.ChildEntity, vm.Self)
	on[vm.Self.Value] = on[old.Value]
	delete(attached, old.Value)
	json.NewEncoder(w).Encode(vm.Self.Value)
}

func main() {
	model := simulator.VPX()
	model.Host, model.ClusterHost, model.Machine, model.Autostart = 0, 1, 1, false
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	// Every simulator has the same one otherwise.
	simulator.Map.Get(types.ManagedObjectReference{Type: "ServiceInstance", Value: "ServiceInstance"}).(*simulator.ServiceInstance).Content.About.InstanceUuid = os.Args[2]
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword("vcsim", "<pass&word>")}
	model.Service.RegisterSDK(simulator.Map)
	renewDisk := keepDisk(vms()[0])
	routes := model.Service.ServeMux
	routes.Handle(rest.New(model.Service.Listen, nil))
	routes.HandleFunc("/report", report)
	routes.HandleFunc("/task", task)

	routes.HandleFunc("/reregister", reregister)

	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/act" {
			act(w, r)
			return
		}
		turn.Lock()
		defer turn.Unlock()
		renewDisk()
		answer := httptest.NewRecorder()
		routes.ServeHTTP(answer, r)
		playGuests()
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.Code)
		answer.Body.WriteTo(w)
	})))
}
